// Everything about one memory.

import { read } from "../api.js";
import { arrayFigure } from "../charts/array.js";
import { h } from "../dom.js";
import { counted, fixed, moment } from "../format.js";
import { badges, card, languageOf, memoryLink, meter, sessionLink } from "../parts/card.js";
import { facts, table } from "../parts/context.js";
import { editButtons } from "../parts/editing.js";
import { historyList } from "../parts/history.js";
import { sightingsPanel } from "../parts/sightings.js";
import { notice } from "../parts/states.js";
import { trailPanel } from "../parts/trail.js";
import { link, remember } from "../route.js";

const section = (title, ...content) => h("section.panel", h("h2", title), content);

export default async function memoryView({ params, collection, store }) {
  const asked = read("memory", { memory_id: params.get("id"), versions: params.get("versions") });
  const [overview, memory] = await Promise.all([store, asked]);
  // Its links lead to its own collection, however the page was reached.
  if (memory.collection !== (collection ?? overview.collection)) remember({ collection: memory.collection });
  const trail = memory.key?.startsWith("thing:") && await read("changes", { memory_id: memory.id, collection: memory.collection });
  const { values, arrays, has_more } = memory.data;
  return [
    h("div.title", h("h1", `Memory #${memory.id}`), badges(memory), !overview.read_only && editButtons(memory)),
    memory.status === "forgotten" && notice("Forgotten: ", memory.reason),
    memory.merged_into && notice("Merged into ", memoryLink(memory.merged_into), ", which says the same."),
    memory.newer.length > 0 && notice("Outdated by ", memoryLink(memory.newer[0].id), ", which a recall puts before it."),
    h("div.columns",
      h("div",
        h("section.panel",
          h("p.statement", { lang: languageOf(memory.content), dir: "auto" }, memory.content),
          memory.tags.length > 0 && h("p.meta", memory.tags.map(tagLink))),
        trail?.changes?.length > 0 && trailPanel(trail, params),
        memory.newer.length > 0 && section("What outdates it", h("ol.newer", memory.newer.map((later) => h("li", card(later))))),
        memory.older.length > 0 && section("What it replaces", h("ol.newer", memory.older.map((earlier) => h("li", card(earlier))))),
        section("Context", memory.context.length ? table(memory.context, "") : h("p.hint", "None.")),
        !trail && memory.sightings.length > 1 && sightingsPanel(memory.sightings, params),
        memory.can_play &&
          h("p", h("a.button", { href: link("session", { id: memory.session_id, play: memory.id }) }, "Play the series")),
        arrays.map((array) => arrayFigure(memory.id, array)),
        values.length > 0 && section("Data", table(values)),
        has_more && notice("The data has more parts than fit here. ",
          h("code", `get(${memory.id})`), " returns them all."),
        memory.metadata.length > 0 && section("Metadata", table(memory.metadata))),
      h("aside",
        section("Confidence", confidence(memory)),
        section("Record", facts({
          Key: memory.key && h("code", memory.key),
          Created: moment(memory.created_at),
          "Last seen": moment(memory.last_seen),
          "Last used": moment(memory.accessed_at),
          Seen: counted(memory.times_seen, "time"),
          Episode: memory.session_id && sessionLink(memory.session_id, "Replay"),
          Collection: memory.collection,
          Vector: memory.has_embedding ? "yes" : "none: found by keywords only",
          UUID: h("code", memory.uuid),
        })),
        section("History", historyList(memory.history, memory.earlier_versions)))),
  ];
}

const tagLink = (tag) =>
  h("a.badge", { href: link("search", { filter: `{"$tags": ${JSON.stringify(tag)}}` }) }, tag);

function confidence({ confidence: now, original_confidence: original }) {
  return [
    h("div.score.large", meter(now, "success"), h("b", fixed(now))),
    h("p.hint", now < original
      ? `Decayed from ${fixed(original)} while unused. A recall that seeks it restores it.`
      : "It has not decayed."),
  ];
}
