// The buttons and dialogs that update, forget and restore a memory.

import { edit } from "../api.js";
import { fill, h } from "../dom.js";
import { reload } from "../route.js";
import { parsed } from "../values.js";
import { problem, toast } from "./states.js";

const PARTS = {
  content: "text", context: "context", category: "category", tags: "tags", confidence: "confidence",
  reason: "reason to forget it",
};
const WAYS_OUT = ["popstate", "pagehide"];
const LIST = new Intl.ListFormat("en");

const named = (parts) => `the ${LIST.format(parts.map((part) => PARTS[part]))}`;

// Tags are between commas. One that has a comma or a quote is in quotes itself.
const tagText = (tags) => tags.map((tag) => (/[,，"]/.test(tag) ? JSON.stringify(tag) : tag)).join(", ");
const tagsIn = (text) =>
  (text.match(/\s*"(?:[^"\\]|\\.)*"|[^,，]+/g) ?? []).map((tag) => tag.trim()).filter(Boolean)
    .map((tag) => (tag.startsWith('"') ? parsed(tag) ?? tag : tag));

function conflict({ conflicts: theirs }, action) {
  const parts = Object.keys(theirs);
  const shown = (part) => `${(part === "tags" ? tagText(theirs.tags) : theirs[part]) ?? ""}` || "none";
  return h("div.problem", { role: "alert" },
    h("p", `Conflict: another writer has changed ${named(parts)} since this page was drawn. Nothing was saved.`),
    h("dl.table.data", parts.map((part) => [h("dt", `${PARTS[part]} now`), h("dd", shown(part))])),
    h("p", `Choose ${action} to go ahead. Their version then stays in the history.`));
}

/**
 * `save(request)` makes the edit and says what it did. The dialog stays open with what was typed if
 * that is refused. Leaving it in any way calls off an edit that still waits for the store.
 */
function ask(memory, { title, advice, fields, action, save }) {
  const report = h("div");
  // The second click of two must not overrule a conflict that the first has just found.
  const submit = h("button.primary", { onclick: (event) => event.detail > 1 && event.preventDefault() }, action);
  let seen = memory.version;
  let ticket = null;

  async function onsubmit(event) {
    event.preventDefault();
    if (ticket) return;
    ticket = crypto.randomUUID();
    submit.disabled = true;
    fill(report, h("p.hint.waiting", "Waiting for the store…"));
    try {
      const done = await save({ memory_id: memory.id, seen, ticket });
      ticket = null;
      toast(isLeft ? `Too late to cancel. ${done}` : done);
      dialog.close();
      reload();
    } catch (error) {
      if (!isLeft) fill(report, explained(error)).firstChild.scrollIntoView({ block: "nearest" });
      ticket = null;
      submit.disabled = false;
    }
  }

  function explained(error) {
    if (!error.conflicts) return problem(error);
    seen = { ...seen, ...error.conflicts };
    return conflict(error, fill(submit, `${action} anyway`).textContent);
  }

  let isLeft = false;
  async function leave(event) {
    event?.preventDefault();
    isLeft = true;
    // If this fails, the edit's own answer tells what became of it.
    if (ticket) await edit("cancel", { ticket }, { keepalive: true }).catch(() => {});
    dialog.close();
  }

  function onclose() {
    // A browser may close it without asking.
    if (!isLeft && ticket) leave();
    for (const type of WAYS_OUT) removeEventListener(type, leave);
    dialog.remove();
  }

  const dialog = h("dialog", { "aria-label": title, oncancel: leave, onclose },
    h("form", { onsubmit },
      h("h2", title),
      h("p.hint", advice),
      h("div.fields", Object.entries(fields).map(([name, input], i) => {
        input.id = `field-${i}`;
        return h("div.field", h("label", { for: input.id }, name), input);
      })),
      report,
      h("div.actions", h("button", { type: "button", onclick: leave }, "Cancel"), submit)));
  for (const type of WAYS_OUT) addEventListener(type, leave);
  document.body.append(dialog);
  dialog.showModal();
}

function update(memory) {
  const { version } = memory;
  const categories = new Set([...memory.categories, version.category ?? ""]);
  categories.delete("");
  const inputs = {
    content: h("textarea", { rows: 3, required: true }),
    context: h("textarea.code", { rows: 9, spellcheck: "false" }),
    category: h("select", h("option", { value: "" }, memory.type === "fact" ? "(infer it)" : "(none)"),
      [...categories].map((value) => h("option", { value }, value))),
    tags: h("input", { autocomplete: "off", placeholder: "with commas between" }),
    confidence: h("input", { type: "number", min: 0, max: 1, step: "any", required: true }),
  };
  const readers = {
    context: (text) => text.trim() || "{}", category: (text) => text || null, tags: tagsIn, confidence: Number,
  };
  // A text area rewrites line ends, so what was edited is told from what it gives back.
  const untouched = {};
  for (const [part, input] of Object.entries(inputs)) {
    input.value = part === "tags" ? tagText(version.tags) : version[part] ?? "";
    untouched[part] = input.value;
  }
  ask(memory, {
    title: `Update memory #${memory.id}`,
    advice: "Only what you edit is saved, and the old version stays in the history. "
      + "Labels that were inferred follow a new text.",
    fields: {
      Text: inputs.content, "Context (JSON)": inputs.context,
      Category: inputs.category, Tags: inputs.tags, Confidence: inputs.confidence,
    },
    action: "Save",
    async save(request) {
      const edits = Object.entries(inputs)
        .filter(([part, { value }]) => value !== untouched[part])
        .map(([part, { value }]) => [part, (readers[part] ?? String)(value)]);
      const { saved, kept } = edits.length
        ? await edit("update", { ...request, ...Object.fromEntries(edits) })
        : { saved: [], kept: [] };
      const done = saved.length ? `Updated ${named(saved)} of #${memory.id}.` : "Nothing was changed.";
      return kept.length ? `${done} Another writer had changed ${named(kept)}, and that change is kept.` : done;
    },
  });
}

function forget(memory) {
  const reason = h("input", { required: true, autocomplete: "off" });
  ask(memory, {
    title: `Forget memory #${memory.id}`,
    advice: "No recall will return it. It is kept with your reason, and can be restored.",
    fields: { Reason: reason },
    action: "Forget",
    async save(request) {
      await edit("forget", { ...request, reason: reason.value });
      return `Forgot #${memory.id}.`;
    },
  });
}

async function restore(memory, button) {
  button.disabled = true;
  try {
    await edit("restore", { memory_id: memory.id, seen: { reason: memory.reason } });
    toast(`Restored #${memory.id}.`);
  } catch (error) {
    toast(error.conflicts ? `#${memory.id} was not restored: another writer has given a new reason.` : error.message);
  }
  reload();
}

export function editButtons(memory) {
  // The same lesson from another store has become its keeper for good, and an edit would go there.
  if (memory.status === "merged" && memory.reason) return null;
  const button = (label, act) => h("button", { onclick: ({ target }) => act(memory, target) }, label);
  return h("div.actions",
    memory.status !== "active" && button("Restore", restore),
    memory.status !== "forgotten" && [button("Update", update), button("Forget", forget)]);
}
