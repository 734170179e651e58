// A view's controls are one form. Whichever of them is used, all that was typed goes to the address.

import { fill, h } from "../dom.js";
import { changed, go } from "../route.js";
import { filterBar } from "./filters.js";

const options = (values) => values.map((value) => h("option", { value }));

const submit = ({ target }) => target.form.requestSubmit();

/**
 * Each of `inputs` that has a name is a parameter. `resets` lists, for a parameter, the others that
 * lose their meaning when it changes. `offered` is the promise of the paths to suggest, and
 * `refused` has advice for each path that cannot be filtered by.
 */
export function controls(params, offered, inputs, { resets = {}, refused, ...attributes } = {}) {
  const filters = filterBar(params, offered, refused);
  function onsubmit(event) {
    event.preventDefault();
    const filter = filters.conditions(event.submitter);
    if (!filter) return;
    const changes = { filter, n: null, offset: null };
    if (`${filter}` !== `${params.getAll("filter")}`) for (const other of resets.filter ?? []) changes[other] = null;
    for (const { name, value, dataset } of form.elements) {
      if (name) delete dataset.unsent;
      if (!name || value === dataset.shown) continue;
      changes[name] = (name === "query" ? value : value.trim()) || dataset.none;
      for (const other of resets[name] ?? []) changes[other] = null;
    }
    go(changed(changes));
  }
  const oninput = ({ target }) => (target.dataset.unsent = "");
  const form = h("form.panel.controls", { onsubmit, oninput, ...attributes }, h("div.choices", inputs), filters.element);
  for (const element of form.elements) if (element.name) element.dataset.shown = element.value;
  return form;
}

/** `entries` are pairs of a value and its text. */
export const choice = (name, label, chosen, entries, onchange = submit) =>
  h("select", { id: name, name, "aria-label": label, onchange },
    entries.map(([value, text]) => h("option", { value, selected: `${value}` === `${chosen}` }, text)));

// In the address, where an empty value would mean the default.
export const NONE = "-";

export const pathIn = (params, name, otherwise) =>
  (params.get(name) === NONE ? null : params.get(name) ?? otherwise);

/** Whether a memory of the sample has both. Every memory of an episode has the episode's paths. */
export function goTogether({ shapes }, ...paths) {
  const has = (shape, path) => !path || path.startsWith("$")
    || shape.some((leaf) => `${path}.`.startsWith(`${leaf}.`) || leaf.startsWith(`${path}.`));
  return shapes.some((shape) => paths.every((path) => has(shape, path)));
}

/** With `isOptional`, an empty box means no path and not the likeliest. `suggestions` may be a promise. */
export function pathInput(name, label, value, suggestions, { isOptional = false, placeholder } = {}) {
  const list = h("datalist", { id: `${name}-paths` });
  Promise.resolve(suggestions).then((paths) => fill(list, options(paths)), () => {});
  let isCleared = false;
  const input = h("input.path", {
    id: name, name, value, list: list.id, autocomplete: "off", spellcheck: "false",
    placeholder: placeholder ?? (isOptional ? "none" : "any path"),
    "data-none": isOptional && NONE,
    onchange: submit,
    // A browser suggests only what matches the text, so a click empties it for as long as it lasts.
    onpointerdown() {
      if (input.value !== value || document.activeElement === input || list.children.length < 2) return;
      isCleared = true;
      Object.assign(input, { value: "", placeholder: value });
    },
    oninput: () => (isCleared = false),
    onkeydown: ({ key }) => (["Backspace", "Delete"].includes(key) ? (isCleared = false) : key === "Enter" && putBack()),
    onblur: putBack,
  });
  function putBack() {
    if (isCleared) input.value = value;
    isCleared = false;
  }
  return h("label", label, input, list);
}
