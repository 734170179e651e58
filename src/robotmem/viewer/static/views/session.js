// One episode as a timeline.

import { read } from "../api.js";
import { routeChart } from "../charts/route.js";
import { h } from "../dom.js";
import { duration, memoryCount, moment } from "../format.js";
import { card, sessionLink } from "../parts/card.js";
import { facts, table } from "../parts/context.js";
import { outcome } from "../parts/outcome.js";
import { pager } from "../parts/pager.js";
import { empty } from "../parts/states.js";

export default async function replayView({ params }) {
  const page = await read("replay", { session_id: params.get("id"), offset: params.get("offset") });
  const { session, items, route } = page;
  const chart = route && routeChart(route, page.offset);
  const steps = items.map((memory, i) => {
    const point = () => chart?.highlight(i);
    return h("li", { onpointerenter: point, onfocusin: point },
      h("span.step", page.offset + i + 1),
      card(memory, { fields: news(memory, items[i - 1]), lead: when(memory, session), dated: false }));
  });
  return [
    h("h1", `Episode of ${moment(session.started_at)}`),
    h("div.columns",
      h("div",
        items.length
          ? h("ol.panel.timeline", steps)
          : empty("Nothing to replay", "This session has no memories, or all are forgotten."),
        pager(page, ["Earlier", "Later"])),
      h("aside",
        h("section.panel", h("h2", "Session"), facts({
          Outcome: outcome(session),
          Recorded: memoryCount(session.memory_count),
          Lasted: session.ended_at && duration(session.started_at, session.ended_at),
          Collection: session.collection,
          Id: h("code", session.session_id),
        })),
        session.context.length > 0 &&
          h("section.panel", h("h2", "Context"), table(session.context, "$session.")),
        chart && h("section.panel.pinned",
          h("header", h("h2", "Route"), h("code.hint", route.field)), chart.element))),
  ];
}

/** A step shows only the part of its context that differs from the step before. */
function news(memory, previous) {
  const before = new Map(previous?.context);
  return memory.context.filter(([path, value]) => before.get(path) !== value);
}

function when(memory, session) {
  const since = duration(session.started_at, memory._seen_at);
  const time = h("time", { datetime: memory._seen_at, title: moment(memory._seen_at) }, h("b", `+${since}`));
  if (memory.session_id === session.session_id) return time;
  return memory.session_id
    ? h("span", time, " first seen in ", sessionLink(memory.session_id, "another episode"))
    : h("span", time, " known before");
}
