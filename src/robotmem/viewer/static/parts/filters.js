// Building a context filter. Each condition is JSON text in the address, with every digit that was typed.

import { fill, h } from "../dom.js";
import { dayAfter, kindOfValue, parsed, read, typeable } from "../values.js";

const OPERATORS = {
  $eq: "=", $ne: "≠", $lt: "<", $lte: "≤", $gt: ">", $gte: "≥", $exists: "exists",
};
const CONDITION = /^\{("(?:[^"\\]|\\.)*"): (?:\{"(\$\w+)": ([^{}]*)\}|([^{}]*))\}$/;

// As tests of its first moment, or of that of the next day.
const WHOLE_DAY = { $eq: [["$gte", 0], ["$lt", 1]], $lt: [["$lt", 0]], $lte: [["$lt", 1]], $gt: [["$gte", 1]], $gte: [["$gte", 0]] };
const ADVICE = {
  number: "Type a number such as 0.9, or put a text in quotes.",
  time: "Type a day or a time such as 2026-03-09 or 2026-03-09 18:30, or put a text in quotes.",
  any: "Type a number such as 0.9, a time such as 2026-03-09 18:30, or a text in quotes.",
};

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

/**
 * The conditions for what was typed, or advice where they would give wrong rows without a word: text
 * compares by the alphabet, and equals no number or time. `examples` are some of the path's values.
 */
function conditionsFor(path, operator, typed, examples) {
  const isBound = !["$eq", "$ne"].includes(operator);
  const json = read(typed, isBound);
  const kind = kindOfValue(json);
  const held = new Set(examples.map(kindOfValue).filter(Boolean));
  const family = (one) => (one === "day" ? "time" : one);
  const [expected, ...others] = new Set([...held].map(family));
  if (!kind || typed.startsWith('"')) return [condition(path, operator, json)];
  if (expected in ADVICE && !others.length && family(kind) !== expected) return ADVICE[expected];
  if (isBound && kind === "text") return ADVICE.any;
  if (kind !== "day" || (held.size && !held.has("time"))) return [condition(path, operator, json)];
  return WHOLE_DAY[operator]?.map(([test, days]) => condition(path, test, `"${dayAfter(typed, days)}"`))
    ?? "These values are times. To leave a day out, look before it with < and after it with >.";
}

/** For `controls`. `conditions(button)` gives them all, with the one being typed, or null if it is refused. */
export function filterBar(params, offered, refused = {}) {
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
  const hint = h("span.advice", { role: "status" });
  let known = new Map();
  const examplesOf = (name) => known.get(name) ?? known.get(`$session.${name}`) ?? [];
  // Without suggestions, any path can still be typed.
  offered.then((fields) => {
    known = new Map(Object.entries(fields.paths));
    suggest(paths, [...known.keys()]);
  }, () => {});

  function oninput() {
    operator.disabled = path.value.trim().startsWith("{");
    value.disabled = operator.disabled || operator.value === "$exists";
    suggest(examples, examplesOf(path.value).map(typeable));
    fill(hint);
  }

  /** A list of conditions, advice, or null if something is still to be typed. */
  function typed() {
    const [name, text] = [path.value.trim(), value.value.trim()];
    if (name.startsWith("{")) return [name];
    if (!name || !(text || value.disabled)) return null;
    if (Object.hasOwn(refused, name) && !known.has(name) && !known.has(`$session.${name}`)) return refused[name];
    if (value.disabled) return [condition(name, operator.value, "true")];
    return conditionsFor(name, operator.value, text, examplesOf(name));
  }

  function conditions(button) {
    const added = typed();
    const isAsked = element.contains(document.activeElement) && !button?.matches(".condition");
    if (!added && isAsked && (path.value || value.value)) {
      fill(hint, path.value.trim() ? 'Type a value, or "" for an empty text.' : "Type a path.");
      (path.value.trim() ? value : path).focus();
      return null;
    }
    if (typeof added === "string") {
      fill(hint, added);
      value.focus();
      return null;
    }
    if (added) for (const input of [path, operator, value]) delete input.dataset.unsent;
    if (isAsked) path.focus();
    const others = params.getAll("filter").filter((text) => text !== button?.value);
    return [...new Set(added ? [...others, ...added] : others)];
  }

  const element = h("div.filters", { oninput },
    h("div.adding", path, operator, value, add, paths, examples),
    params.getAll("filter").map((text) =>
      h("button.condition", { value: text, "aria-label": `Remove filter ${label(text)}` },
        h("span", label(text)), "×")),
    hint);
  return { element, conditions };
}

/** What the parameters of the list of sessions ask of the server: which sessions, and with `listed` their order. */
export const narrowed = (params) => ({ status: params.get("status"), context_filter: contextFilter(params), ...chosenDays(params) });

export function listed(params) {
  const [sort, isUp] = [params.get("sort"), params.get("direction") === "up"];
  return { ...narrowed(params), audit: params.get("audit"), order_by: (sort || isUp) ? `${isUp ? "" : "-"}${sort ?? "started_at"}` : null };
}
