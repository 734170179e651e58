// What the page says when it has nothing to show, or has something to report.

import { fill, h } from "../dom.js";
import { memoryCount } from "../format.js";
import { link, reload } from "../route.js";
import { countsOf } from "./header.js";

export const empty = (title, ...advice) => h("div.empty", h("h2", title), h("p", advice));

export const notice = (...text) => h("p.notice", text);

export const problem = (error) => h("p.problem", { role: "alert" }, error.message);

export const failure = (error) =>
  h("div.empty", h("h2", "This cannot be shown"), problem(error),
    h("button", { onclick: reload }, "Try again"));

export const unknownPaths = (paths = []) =>
  paths.length > 0 && ["No memory has ", paths.map((p, i) => [i > 0 && " or ", h("code", p)]), ". "];

/** Null unless the collection has no memories. */
export function emptyCollection(overview, collection) {
  if (countsOf(overview, collection).memories) return null;
  const others = overview.collections.filter((entry) => entry.memories);
  if (!others.length) {
    return empty("No memories yet", "Record one with ", h("code", "robotmem learn TEXT"),
      " or from Python, and reload.");
  }
  return empty("This collection is empty", "Try ", others.slice(0, 10).map((other, i) => [
    i > 0 && ", ",
    h("a", { href: link("search", { collection: other.collection }) }, other.collection),
    ` (${memoryCount(other.memories)})`,
  ]), ".");
}

let toastTimer;

export function toast(text) {
  const element = fill(document.getElementById("toast"), text);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => fill(element), 5000);
}
