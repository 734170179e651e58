// Building a context filter. Each condition is JSON text in the address, kept exactly as typed.

import { fill, h } from "../dom.js";
import { changed, go } from "../route.js";
import { unquoted } from "./context.js";

const OPERATORS = {
  $eq: "=", $ne: "≠", $lt: "<", $lte: "≤", $gt: ">", $gte: "≥", $exists: "exists",
};
const CONDITION = /^\{("(?:[^"\\]|\\.)*"): (?:\{"(\$\w+)": ([^{}]*)\}|([^{}]*))\}$/;

export function contextFilter(params) {
  const conditions = params.getAll("filter");
  return conditions.length > 1 ? `{"$and": [${conditions.join(", ")}]}` : conditions[0];
}

function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

function condition(path, operator, typed) {
  if (path.startsWith("{")) return path;
  const word = /^(true|false|null)$/i.test(typed) ? typed.toLowerCase() : typed;
  let value = parsed(word) === undefined ? JSON.stringify(word) : word;
  if (operator === "$exists") value = "true";
  return `{${JSON.stringify(path)}: ${operator === "$eq" ? value : `{"${operator}": ${value}}`}}`;
}

function label(text) {
  const [, path, operator = "$eq", operand, value] = CONDITION.exec(text) ?? [];
  const isSimple = path && operator in OPERATORS && parsed(operand ?? value) !== undefined;
  if (!isSimple || (operator === "$exists" && operand !== "true")) return text;
  const compared = operator === "$exists" ? "" : ` ${typeable(operand ?? value)}`;
  return `${unquoted(path)} ${OPERATORS[operator]}${compared}`;
}

/** A string needs its quotes only if it would otherwise be read as something else. */
function typeable(json) {
  const value = parsed(json);
  const isPlain = typeof value === "string" && value && value === value.trim();
  return isPlain && parsed(value.toLowerCase()) === undefined ? value : json;
}

export const options = (values) => values.map((value) => h("option", { value }));

/** `offered` is a promise, so that the view need not wait for its suggestions. */
export function filterBar(params, offered) {
  const conditions = params.getAll("filter");
  const apply = (filter) => go(changed({ filter, n: null }));
  const paths = h("datalist", { id: "paths" });
  const examples = h("datalist", { id: "examples" });
  const path = h("input.path", {
    id: "filter-path", list: "paths", required: true, autocomplete: "off", spellcheck: "false",
    placeholder: "path, or a JSON filter", "aria-label": "Filter path",
  });
  const operator = h("select", { "aria-label": "Filter operator" },
    Object.entries(OPERATORS).map(([value, sign]) => h("option", { value }, sign)));
  const value = h("input.value", {
    id: "filter-value", list: "examples", autocomplete: "off", spellcheck: "false",
    placeholder: "value", "aria-label": "Filter value",
  });
  let known = new Map();
  // Without suggestions, any path can still be typed.
  offered.then((fields) => {
    known = new Map(Object.entries(fields.paths));
    fill(paths, options([...known.keys()]));
  }, () => {});
  const oninput = ({ target }) => {
    operator.disabled = path.value.trim().startsWith("{");
    value.disabled = operator.disabled || operator.value === "$exists";
    if (target === path) fill(examples, options((known.get(path.value) ?? []).map(typeable)));
  };
  const onsubmit = (event) => {
    event.preventDefault();
    const added = condition(path.value.trim(), operator.value, value.value.trim());
    path.focus();
    apply([...new Set([...conditions, added])]);
  };
  return h("div.filters",
    h("form", { oninput, onsubmit }, path, operator, value, h("button", "Add filter"), paths, examples),
    conditions.map((text) =>
      h("button.condition", {
        "aria-label": `Remove filter ${label(text)}`,
        onclick: () => apply(conditions.filter((other) => other !== text)),
      }, h("span", label(text)), "×")));
}
