// A memory's versions, the latest first, each with what it changed.

import { h } from "../dom.js";
import { apart, counted, moment } from "../format.js";
import { changed } from "../route.js";
import { memoryLink } from "./card.js";

function changes(entry, before) {
  const confidence = apart([entry.confidence, before.confidence]);
  const rows = (version) => new Map([
    ["category", version.category],
    ["confidence", confidence(version.confidence)],
    ...version.context.map(([path, value]) => [`context.${path}`, value]),
  ]);
  const [old, now] = [rows(before), rows(entry)];
  const tags = (name, of, other) => of.tags.filter((tag) => !other.tags.includes(tag)).map((tag) => [" ", h(name, tag)]);
  const tagged = [...tags("del", before, entry), ...tags("ins", entry, before)];
  const lines = [
    ...(entry.content === before.content ? [] : [h("p", h("del", before.content)), h("p", h("ins", entry.content))]),
    ...[...new Set([...old.keys(), ...now.keys()])]
      .filter((name) => old.get(name) !== now.get(name))
      .map((name) => h("p.change", name, " ",
        old.get(name) && h("del", old.get(name)), " ", now.get(name) && h("ins", now.get(name)))),
    ...(tagged.length ? [h("p.change", "tags", tagged)] : []),
  ];
  return lines.length || entry.action !== "updated" ? lines : h("p.hint", "Stated again, with no change.");
}

const firstVersion = (entry) => [
  h("p", entry.content),
  entry.tags.length > 0 && h("p.change", "tags ", entry.tags.join(", ")),
];

/** If there are `earlier` ones, the first of `entries` is only there to compare with. */
export function historyList(entries, earlier) {
  const items = entries.map((entry, i) =>
    h("li",
      h("p.meta", h("b", entry.action), h("time", { datetime: entry.at }, moment(entry.at))),
      entry.reason && h("p", entry.reason),
      entry.merged_into && h("p", "into ", memoryLink(entry.merged_into)),
      i > 0 ? changes(entry, entries[i - 1]) : entries.length > 1 && firstVersion(entry),
    )).slice(earlier ? 1 : 0);
  return [
    h("ol.history", { reversed: true }, items.toReversed()),
    earlier > 0 && h("footer", h("span.hint", `and ${counted(earlier, "earlier entry", "earlier entries")}`),
      h("a", { id: "more-versions", href: changed({ versions: 5 * items.length }) }, "Show more")),
  ];
}
