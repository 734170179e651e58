// One memory in a list.

import { h } from "../dom.js";
import { fixed, moment, whole } from "../format.js";
import { link } from "../route.js";
import { chips, roundingAmong } from "./context.js";

export const memoryLink = (id, ...text) =>
  h("a", { href: link("memory", { id }) }, text.length ? text : `#${id}`);

export const sessionLink = (id, text) => h("a", { href: link("session", { id }) }, text);

// Browsers choose between Chinese and Japanese shapes of a character by language.
export const languageOf = (text) =>
  /\p{Script=Han}/u.test(text) && !/[\u3040-\u30ff]/.test(text) && "zh";

export const meter = (share, kind) =>
  h("span.meter", h("span", { class: kind, style: { width: `${100 * share}%` } }));

export function badges(memory) {
  const isWarning = ["constraint", "postmortem", "gotcha"].includes(memory.category);
  return [
    memory.perception_type && h("span.badge.accent", memory.perception_type),
    memory.category && h("span.badge", { class: isWarning && "warm" }, memory.category),
    memory.status !== "active" && h("span.badge.warm", memory.status),
  ];
}

/**
 * `fields` are the rows of the context to show, and `rounding` is from `roundingAmong`. `lead` comes
 * first in the line of facts.
 */
export function card(memory, { fields = memory.context, lead = null, dated = true, rounding = roundingAmong([memory]) } = {}) {
  return h("div.memory",
    h("p.content", { lang: languageOf(memory.content), dir: "auto" },
      memoryLink(memory.id, memory.content)),
    chips(fields, memory.more_fields, rounding),
    h("p.meta",
      lead,
      badges(memory),
      memory.merged_into && h("span", "into ", memoryLink(memory.merged_into)),
      memory.key && h("span.badge", { title: "Its key" }, memory.key),
      memory._newer_id && h("span.badge.warm", "outdated by ", memoryLink(memory._newer_id)),
      h("span", `#${memory.id}`),
      h("span", `confidence ${fixed(memory.confidence)}`),
      memory.times_seen > 1 && h("span", `seen ${whole(memory.times_seen)} times`),
      dated && h("time", { datetime: memory.last_seen }, moment(memory.last_seen)),
      dated && memory.session_id && sessionLink(memory.session_id, "episode")));
}
