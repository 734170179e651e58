// How a session ended.

import { h } from "../dom.js";
import { fixed } from "../format.js";
import { PASS_MARK } from "../rules.js";
import { meter } from "./card.js";

export const kindOf = (score) => (score >= PASS_MARK ? "success" : "failure");

export function outcome(session) {
  const score = session.outcome_score;
  if (session.status === "open") return h("span.badge.accent", "open");
  if (score === null) return h("span.hint", "no score");
  return h("span.outcome", meter(Math.max(score, 0.06), kindOf(score)), fixed(score));
}

export const legend = (entries) =>
  h("ul.legend", entries.map(([kind, ...text]) => h("li", h("i", { class: kind }), text)));
