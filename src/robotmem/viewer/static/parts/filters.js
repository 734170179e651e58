// Building a context filter. Each condition is JSON text in the address, with every digit that was typed.

import { fill, h } from "../dom.js";
import { isAlmostNumber, parsed, read, typeable } from "../values.js";

const OPERATORS = {
  $eq: "=", $ne: "≠", $lt: "<", $lte: "≤", $gt: ">", $gte: "≥", $exists: "exists",
};
const CONDITION = /^\{("(?:[^"\\]|\\.)*"): (?:\{"(\$\w+)": ([^{}]*)\}|([^{}]*))\}$/;

export function contextFilter(params) {
  const conditions = params.getAll("filter");
  return conditions.length > 1 ? `{"$and": [${conditions.join(", ")}]}` : conditions[0];
}

/** The days are the reader's, and the server may be in another time zone. */
export function chosenDays(params) {
  const day = (name, time) => params.get(name) && new Date(`${params.get(name)}T${time}`).toJSON();
  return { since: day("since", "00:00"), until: day("until", "23:59:59.999") };
}

/** `json` is the value as JSON text. */
export const condition = (path, operator, json) =>
  `{${JSON.stringify(path)}: ${operator === "$eq" ? json : `{"${operator}": ${json}}`}}`;

function label(text) {
  const [, path, operator = "$eq", operand, value] = CONDITION.exec(text) ?? [];
  const isSimple = path && operator in OPERATORS && parsed(operand ?? value) !== undefined;
  if (!isSimple || (operator === "$exists" && operand !== "true")) return text;
  // A bound that is text compares by the alphabet, which its quotes show.
  const shown = ["$eq", "$ne"].includes(operator) ? typeable(operand ?? value) : operand;
  return `${parsed(path)} ${OPERATORS[operator]}${operator === "$exists" ? "" : ` ${shown}`}`;
}

/** For `controls`. `conditions(button)` gives them all, with the one being typed, or null if it is refused. */
export function filterBar(params, offered) {
  const suggest = (list, values) => fill(list, values.map((value) => h("option", { value })));
  const paths = h("datalist", { id: "paths" });
  const examples = h("datalist", { id: "examples" });
  const path = h("input.path", {
    id: "filter-path", list: "paths", autocomplete: "off", spellcheck: "false",
    placeholder: "path, or a JSON filter", "aria-label": "Filter path",
  });
  const operator = h("select", { id: "filter-operator", "aria-label": "Filter operator" },
    Object.entries(OPERATORS).map(([value, sign]) => h("option", { value }, sign)));
  const value = h("input.value", {
    id: "filter-value", list: "examples", autocomplete: "off", spellcheck: "false",
    placeholder: "value", "aria-label": "Filter value",
  });
  const add = h("button", { id: "filter-add" }, "Add filter");
  const hint = h("span.hint", { role: "status" });
  let known = new Map();
  // Without suggestions, any path can still be typed.
  offered.then((fields) => {
    known = new Map(Object.entries(fields.paths));
    suggest(paths, [...known.keys()]);
  }, () => {});

  function oninput() {
    operator.disabled = path.value.trim().startsWith("{");
    value.disabled = operator.disabled || operator.value === "$exists";
    suggest(examples, (known.get(path.value) ?? []).map(typeable));
    fill(hint);
  }

  const isBound = () => !value.disabled && !["$eq", "$ne"].includes(operator.value);

  function typed() {
    const [name, text] = [path.value.trim(), value.value.trim()];
    if (name.startsWith("{")) return name;
    if (!name || !(text || value.disabled)) return null;
    return condition(name, operator.value, value.disabled ? "true" : read(text, isBound()));
  }

  function conditions(button) {
    const added = typed();
    const isAsked = element.contains(document.activeElement) && !button?.matches(".condition");
    if (!added && isAsked && (path.value || value.value)) {
      fill(hint, path.value.trim() ? 'Type a value, or "" for an empty text.' : "Type a path.");
      (path.value.trim() ? value : path).focus();
      return null;
    }
    if (added && isBound() && isAlmostNumber(value.value.trim())) {
      fill(hint, "Type a number such as 0.9, or put a text in quotes.");
      value.focus();
      return null;
    }
    if (added) for (const input of [path, operator, value]) delete input.dataset.unsent;
    if (isAsked) path.focus();
    const others = params.getAll("filter").filter((text) => text !== button?.value);
    return [...new Set(added ? [...others, added] : others)];
  }

  const element = h("div.filters", { oninput },
    h("div.adding", path, operator, value, add, paths, examples),
    params.getAll("filter").map((text) =>
      h("button.condition", { value: text, "aria-label": `Remove filter ${label(text)}` },
        h("span", label(text)), "×")),
    hint);
  return { element, conditions };
}
