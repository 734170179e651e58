// The buttons and dialogs that update, forget and restore a memory.

import { edit } from "../api.js";
import { fill, h } from "../dom.js";
import { reload } from "../route.js";
import { problem, toast } from "./states.js";

/** Stays open with what was typed if `save` is refused. */
function ask({ title, advice, fields, action, save, done }) {
  const report = h("div");
  const submit = h("button.primary", action);
  async function onsubmit(event) {
    event.preventDefault();
    submit.disabled = true;
    try {
      await save();
      dialog.close();
      toast(done);
      reload();
    } catch (error) {
      fill(report, problem(error));
      submit.disabled = false;
    }
  }
  const dialog = h("dialog", { "aria-label": title, onclose: () => dialog.remove() },
    h("form", { onsubmit },
      h("h2", title),
      h("p.hint", advice),
      Object.entries(fields).map(([name, input], i) => {
        input.id = `field-${i}`;
        return h("div.field", h("label", { for: input.id }, name), input);
      }),
      report,
      h("div.actions", h("button", { type: "button", onclick: () => dialog.close() }, "Cancel"), submit)));
  document.body.append(dialog);
  dialog.showModal();
}

function update(memory) {
  const content = h("textarea", { rows: 4, required: true });
  const context = h("textarea.code", { rows: 12, spellcheck: "false" });
  const confidence = h("input", { type: "number", min: 0, max: 1, step: "any" });
  content.value = memory.content;
  context.value = memory.context_text;
  confidence.value = memory.original_confidence;
  // A text area rewrites line ends, so a text that was left alone is sent as it came.
  const untouched = content.value;
  ask({
    title: `Update memory #${memory.id}`,
    advice: "The old version stays in the history. A new text gets its category and tags anew.",
    fields: { Text: content, "Context (JSON)": context, Confidence: confidence },
    action: "Save",
    done: `Updated #${memory.id}`,
    save: () => edit("update", {
      memory_id: memory.id,
      ...(content.value === untouched
        ? { content: memory.content, category: memory.category, tags: memory.tags }
        : { content: content.value }),
      context: context.value === memory.context_text ? null : context.value.trim() || "{}",
      confidence: confidence.value ? confidence.valueAsNumber : null,
    }),
  });
}

function forget(memory) {
  const reason = h("input", { required: true, autocomplete: "off" });
  ask({
    title: `Forget memory #${memory.id}`,
    advice: "No recall will return it. It is kept with your reason, and can be restored.",
    fields: { Reason: reason },
    action: "Forget",
    done: `Forgot #${memory.id}`,
    save: () => edit("forget", { memory_id: memory.id, reason: reason.value }),
  });
}

async function restore(memory) {
  try {
    await edit("restore", { memory_id: memory.id });
    toast(`Restored #${memory.id}`);
    reload();
  } catch (error) {
    toast(error.message);
  }
}

export function editButtons(memory) {
  const button = (label, act) => h("button", { onclick: () => act(memory) }, label);
  return h("div.actions",
    memory.status !== "active" && button("Restore", restore),
    memory.status !== "forgotten" && [button("Update", update), button("Forget", forget)]);
}
