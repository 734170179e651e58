// A context, as chips in a list or as a table. Each row is a path and its value as JSON text.

import { h } from "../dom.js";
import { apart } from "../format.js";
import { link } from "../route.js";
import { typeable } from "../values.js";

const FILTERABLE_LENGTH = 200;
const CHIP_DIGITS = 6;

const LONG_NUMBER = /-?\d+\.\d{7,}(?:e[-+]?\d+)?(?![\d…])/g;
const ANY_NUMBER = /-?\d+(?:\.\d+)?(?:e[-+]?\d+)?/g;

/**
 * A chip has no room for seventeen digits. Given the records of a list, this returns a function that
 * shortens a value to the digits that tell it from the others at its path.
 */
export function roundingAmong(records) {
  const rows = records.flatMap((record) => record.context).filter(([, json]) => !json.includes('"'));
  const writers = new Map([...Map.groupBy(rows, ([path]) => path)].map(([path, same]) =>
    [path, apart(same.flatMap(([, json]) => (json.match(ANY_NUMBER) ?? []).map(Number)), CHIP_DIGITS)]));
  return (path, json) => (json.includes('"') || !writers.has(path) ? json
    : json.replace(LONG_NUMBER, (text) => writers.get(path)(Number(text))));
}

/** Without `rounding`, numbers have all their digits. */
export function chips(rows, more = 0, rounding = (path, json) => json) {
  if (!rows.length && !more) return null;
  return h("ul.chips",
    rows.map(([path, value]) =>
      h("li", { class: ["true", "false"].includes(value) && /(?<!un)succe/i.test(path) && `is-${value}` },
        h("span", path), " ", typeable(rounding(path, value)))),
    more > 0 && h("li", h("span", `${more} more`)));
}

/** With a `prefix` for the paths, each value links to a search for memories that share it. */
export function table(rows, prefix = null) {
  const shown = (path, value) => {
    if (prefix === null || value.length > FILTERABLE_LENGTH) return value;
    const filter = `{${JSON.stringify(prefix + path)}: ${value}}`;
    return h("a", { href: link("search", { filter }), title: "Find memories with this value" }, value);
  };
  return h("dl.table.data", rows.map(([path, value]) => [h("dt", path), h("dd", shown(path, value))]));
}

export const facts = (entries) =>
  h("dl.table", Object.entries(entries).map(([name, value]) => value && [h("dt", name), h("dd", value)]));
