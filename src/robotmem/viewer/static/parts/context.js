// A context, as chips in a list or as a table. Each row is a path and its value as JSON text.

import { h } from "../dom.js";
import { link } from "../route.js";

const FILTERABLE_LENGTH = 200;

export const unquoted = (json) => json.replace(/^"(.+)"$/s, "$1");

// A chip has no room for seventeen digits. The table has them all.
const rounded = (json) =>
  json.includes('"') ? json : json.replace(/\d+\.\d{7,}(?![\de])/g, (n) => Number(n).toFixed(3) * 1 || n);

export function chips(rows, more = 0) {
  if (!rows.length) return null;
  return h("ul.chips",
    rows.map(([path, value]) =>
      h("li", { class: ["true", "false"].includes(value) && /succe/i.test(path) && `is-${value}` },
        h("span", path), " ", unquoted(rounded(value)))),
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
