// What the page says when it has nothing to show, or has something to report.

import { fill, h } from "../dom.js";
import { memoryCount, whole } from "../format.js";
import { current, link, reload } from "../route.js";
import { countsOf } from "./header.js";

const MOST_COLLECTIONS = 10;

export const empty = (title, ...advice) => h("div.empty", h("h2", title), h("p", advice));

export const notice = (...text) => h("p.notice", text);

export const problem = (error) => h("p.problem", { role: "alert" }, error.message);

export const failure = (error) =>
  h("div.empty", h("h2", "This cannot be shown"), problem(error),
    h("button", { onclick: reload }, "Try again"));

export const unknownPaths = (paths = []) =>
  paths.length > 0 && ["No memory has ", paths.map((p, i) => [i > 0 && " or ", h("code", p)]), ". "];

/** For a view that has something to show all the same. */
export const mistyped = (paths = []) => paths.length > 0 && notice(unknownPaths(paths), "Check the spelling.");

/** Links to this view in the collections that have some of `what`. Null if none has. */
export function elsewhere(overview, what, title) {
  const others = overview.collections.filter((entry) => entry[what]);
  if (!others.length) return null;
  const rest = others.length - MOST_COLLECTIONS;
  return empty(title, "Try ", others.slice(0, MOST_COLLECTIONS).map((other, i) => [
    i > 0 && ", ",
    h("a", { href: link(current().view, { collection: other.collection }) }, other.collection),
    ` (${whole(other[what])})`,
  ]), rest > 0 && `, or one of ${whole(rest)} more in the list at the top`, ".");
}

/** Null unless the collection has no memories. */
export function emptyCollection(overview, collection) {
  const { memories, forgotten } = countsOf(overview, collection);
  if (memories) return null;
  if (forgotten) {
    return empty("All that is here is forgotten", h("a", { href: link("forgotten") }, memoryCount(forgotten)), " can be restored.");
  }
  return elsewhere(overview, "memories", "This collection is empty")
    ?? empty("No memories yet", "Record one with ", h("code", "robotmem learn TEXT"), " or from Python.");
}

let toastTimer;

export function toast(text) {
  const element = fill(document.getElementById("toast"), text);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => fill(element), Math.max(5000, 120 * text.length));
}
