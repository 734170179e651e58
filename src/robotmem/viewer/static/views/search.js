// Search with filters, and why each result ranked where it did.

import { read } from "../api.js";
import { h } from "../dom.js";
import { counted, fixed, significant, whole } from "../format.js";
import { card } from "../parts/card.js";
import { roundingAmong } from "../parts/context.js";
import { controls } from "../parts/controls.js";
import { chosenDays, contextFilter } from "../parts/filters.js";
import { legend } from "../parts/outcome.js";
import { empty, emptyCollection, mistyped, notice, problem, unknownPaths } from "../parts/states.js";
import { changed, go } from "../route.js";

const FIRST_RESULTS = 20;
const PARTS = {
  meaning: "How close its meaning is to the query's",
  keywords: "The query's words in its text and context",
  episode: "Matches near it in its episode, and in like situations",
};

export default async function searchView({ params, collection, store }) {
  const n = Number(params.get("n")) || FIRST_RESULTS;
  const asked = read("search", {
    query: params.get("query"),
    n,
    context_filter: contextFilter(params),
    min_confidence: params.get("min_confidence"),
    ...chosenDays(params),
    collection,
  });
  const [overview, found] = await Promise.all([store, asked.catch((error) => ({ error }))]);
  return [
    h("h1.unseen", "Search"),
    controls(params, read("fields", { collection }), searchInputs(params), { role: "search" }),
    found.error ? problem(found.error) : emptyCollection(overview, collection) ?? results(found, n, overview),
  ];
}

function searchInputs(params) {
  const input = (name, attributes) =>
    h("input", { id: name, name, value: params.get(name), ...attributes });
  return [
    input("query", {
      type: "search", autocomplete: "off", "aria-label": "Query",
      placeholder: "What does the robot know about…",
    }),
    h("label", "From", input("since", { type: "date" })),
    h("label", "To", input("until", { type: "date" })),
    h("label", "Confidence ≥",
      input("min_confidence", { type: "number", min: 0, max: 1, step: "any", placeholder: "0" })),
    h("button.primary", { id: "find" }, "Search"),
  ];
}

function results(found, n, overview) {
  const isRanked = found.mode !== "list";
  const sum = (why) => Object.keys(PARTS).reduce((total, part) => total + Math.max(0, why[part]), 0);
  const rounding = roundingAmong(found.memories);
  const words = new Map(found.words);
  const best = isRanked && Math.max(...found.memories.map((memory) => sum(memory._explanation)));
  return [
    found.mode === "bm25_only" && notice("Searching by keywords only. ", overview.has_other_model
      ? ["This store's vectors are from ", h("code", overview.stats.model),
        ". Start the viewer with that model to search by meaning too."]
      : "There is no model at hand, or the store has no vectors."),
    found.total === 0
      ? empty("Nothing matches", unknownPaths(found.unknown_paths), "Try other words, or remove a filter.")
      : [
        mistyped(found.unknown_paths),
        isRanked && !found.memories.some((memory) => memory._relevant) &&
          notice("Nothing here is about the query. These are only the least unlike it."),
        h("div.caption",
          h("span", { role: "status" },
            found.total < n ? counted(found.total, "result") : `The ${isRanked ? "best" : "newest"} ${whole(n)}`,
            ` in ${significant(found.query_ms, 2)} ms`),
          isRanked && legend(Object.keys(PARTS).map((part) => [part, part]))),
        h("ol.panel.rows.results", found.memories.map((memory) =>
          h("li", card(memory, { rounding }), isRanked && explanation(memory, best, words)))),
        found.total === n && h("div.pager",
          h("button", { id: "more", onclick: () => go(changed({ n: 2 * n })) }, "Show more")),
      ],
  ];
}

function explanation(memory, best, words) {
  const why = memory._explanation;
  const parts = Object.keys(PARTS).filter((part) => why[part]);
  const total = parts.reduce((sum, part) => sum + why[part], 0);
  const width = (part) => `${(100 * Math.max(0, why[part])) / (best || 1)}%`;
  return h("div.why",
    h("div.score",
      h("span.meter", parts.map((part) => h("span", { class: part, style: { width: width(part) } }))),
      h("b", fixed(total))),
    h("p", parts.map((part, i) =>
      [i > 0 && " + ", h("span", { title: PARTS[part] }, `${part} ${fixed(why[part])}`)])),
    h("p", why.matched_terms.length
      ? ["has ", why.matched_terms.map((term) => [h("mark", words.get(term) ?? term), " "])]
      : "has none of the words", !memory._relevant && h("span.badge", { title: "Probably not about the query" }, "weak match")));
}
