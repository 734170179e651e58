// A memory's versions, the latest first, each with what it changed.

import { h } from "../dom.js";
import { fixed, moment } from "../format.js";
import { memoryLink } from "./card.js";

function changes(entry, before) {
  const rows = (version) => new Map([
    ["category", version.category],
    ["confidence", fixed(version.confidence)],
    ...version.context.map(([path, value]) => [`context.${path}`, value]),
  ]);
  const [old, now] = [rows(before), rows(entry)];
  return [
    entry.content !== before.content && [h("p", h("del", before.content)), h("p", h("ins", entry.content))],
    [...new Set([...old.keys(), ...now.keys()])]
      .filter((name) => old.get(name) !== now.get(name))
      .map((name) => h("p.change", name, " ",
        old.get(name) && h("del", old.get(name)), " ", now.get(name) && h("ins", now.get(name)))),
  ];
}

export function historyList(entries) {
  return h("ol.history", { reversed: true }, entries.map((entry, i) =>
    h("li",
      h("p.meta", h("b", entry.action), h("time", { datetime: entry.at }, moment(entry.at))),
      entry.reason && h("p", entry.reason),
      entry.merged_into && h("p", "into ", memoryLink(entry.merged_into)),
      i > 0 ? changes(entry, entries[i - 1]) : entries.length > 1 && h("p", entry.content),
    )).reverse());
}
