// One episode: its recording in the player, and its memories as a timeline.

import { read } from "../api.js";
import { axisPicks, routeChart, routeNotes } from "../charts/route.js";
import { fill, h } from "../dom.js";
import { counted, duration, memoryCount, moment, whole } from "../format.js";
import { card, memoryLink, sessionLink } from "../parts/card.js";
import { choicesOf, pick, redrawing, refill } from "../parts/choices.js";
import { chips, facts, roundingAmong, table } from "../parts/context.js";
import { countsOf } from "../parts/header.js";
import { outcome } from "../parts/outcome.js";
import { pager } from "../parts/pager.js";
import { episodeName, marks, stepper } from "../parts/review.js";
import { empty, notice, problem } from "../parts/states.js";
import { player } from "../player/player.js";
import { changed, go, link, remember } from "../route.js";

// With more sessions, an audit takes so long that it waits to be asked for.
const MOST_AUDITED_UNASKED = 1000;

export default async function replayView({ params, collection, store }) {
  const left = new AbortController();
  addEventListener("hashchange", () => left.abort(), { once: true });
  const list = new URLSearchParams(params.get("list") ?? "");
  const [session_id, asked] = [params.get("id"), params.get("play")];
  if (asked && !session_id) {
    const { memory, element } = await player(asked, left.signal);
    return [h("div.title", h("h1", { dir: "auto" }, memory.content), memoryLink(memory.id)), element ?? unplayable(memory)];
  }
  const [page, overview] = await Promise.all([read("replay", { session_id, offset: params.get("offset") }), store]);
  const { session, items } = page;
  const route = routePanel(session_id, page);
  const playing = asked ?? page.played;
  if (session.collection !== (collection ?? overview.collection)) remember({ collection: session.collection });
  const isAutomatic = list.has("audit") || countsOf(overview, session.collection).sessions <= MOST_AUDITED_UNASKED;
  const [played] = await Promise.all([
    playing && player(playing, left.signal, { path: list.get("audit"), isAutomatic }).catch((error) => ({ error })),
    // That of a very long episode comes when it is ready.
    !page.has_more && route.ready,
  ]);

  const rounding = roundingAmong(items.flatMap(({ context, earlier }) => [{ context }, { context: earlier }]));
  const steps = items.map((memory, i) => {
    const point = () => route.mark(page.offset + i);
    const kinds = ["procedural", "proprioceptive", played?.element && played.memory.perception_type];
    const canPlay = memory.perception_type && kinds.includes(memory.perception_type) && played?.memory?.id !== memory.id;
    const lead = [when(memory, session), canPlay && h("a", { href: link("session", { id: session_id, play: memory.id }) }, "play")];
    const shown = card(memory, { lead, dated: false, rounding });
    if (memory.gone.length) shown.lastChild.before(h("div.gone", chips(memory.gone.map((path) => [path, "is gone"]))));
    return h("li", { id: `step-${page.offset + i}`, onpointerenter: point, onfocusin: point }, h("span.step", page.offset + i + 1), shown);
  });
  const isUndated = Date.parse(session.started_at) === 0;
  const name = episodeName(session) ?? (isUndated ? `Episode ${session_id.slice(0, 8)}` : `Episode of ${moment(session.started_at)}`);
  const [score, context] = [h("span"), h("section.panel")];
  function onchange(now) {
    fill(score, outcome(now));
    fill(context, h("h2", "Context"), table(now.context, "$session.")).hidden = !now.context.length;
  }
  onchange(session);
  return [
    h("div.title",
      h("h1", { dir: "auto" }, name, played?.element && h("span.task", ` · ${played.memory.content}`)),
      stepper(session, list, left.signal)),
    marks(session, played?.element ? played : null, { isReadOnly: overview.read_only, onchange, signal: left.signal }),
    played?.error && problem(played.error),
    played?.element ?? (asked && played.memory && unplayable(played.memory)),
    h("div.columns",
      h("div",
        items.length
          ? h("ol.panel.timeline", steps)
          : empty("Nothing to replay", page.offset ? "This episode has fewer steps." : "This session has no memories, or all are forgotten."),
        pager(page, ["Earlier", "Later"])),
      h("aside",
        h("section.panel", h("h2", "Session"), facts({
          Outcome: score,
          Began: !isUndated && moment(session.started_at),
          Recorded: memoryCount(session.memory_count),
          Lasted: session.ended_at && duration(session.started_at, session.ended_at),
          Collection: session.collection,
          Id: h("code", session.session_id),
        })),
        context,
        route.element)),
  ];
}

const unplayable = (memory) => notice(memoryLink(memory.id, `Memory #${memory.id}`), " has no series to play.");

/** Of all steps, on whichever page they are. A click leads to the nearest. */
function routePanel(session_id, { page_size }) {
  const choices = choicesOf("steps");
  const [body, actions] = [h("div"), h("div.actions.small")];
  const element = h("section.panel.pinned.wayfinder", h("header", h("h2", "Route"), actions), body);
  let chart;
  function choose(changes) {
    choices.set(changes);
    load();
  }
  function onpick(step) {
    const item = document.getElementById(`step-${step}`);
    if (item) item.querySelector("a").focus();
    else go(changed({ offset: step - (step % page_size) || null }));
  }
  const load = redrawing(body, async () => {
    const asked = { session_id, field: choices.get("of"), across: choices.get("across"), up: choices.get("up") };
    const { fields, field, route, steps, left_out } = await read("route", asked);
    if (!route) return;
    chart = routeChart(route, `The route of ${whole(steps - left_out)} steps by ${field}`, { firstNumber: 1, onpick });
    refill(actions,
      pick("Route of", fields.map((one) => [one, one]), field, (of) => choose({ of, across: null, up: null })) || h("code.hint", field),
      axisPicks(route, choose));
    fill(body, chart.element,
      h("p.hint", left_out > 0 && `${counted(left_out, "step has", "steps have")} no such point. `, routeNotes(route)));
  });
  return { element, ready: load(), mark: (step) => chart?.mark(step) };
}

function when(memory, session) {
  const since = duration(session.started_at, memory._seen_at);
  const time = h("time", { datetime: memory._seen_at, title: moment(memory._seen_at) }, h("b", `+${since}`));
  if (memory.session_id === session.session_id) return time;
  return memory.session_id
    ? h("span", time, " first seen in ", sessionLink(memory.session_id, "another episode"))
    : h("span", time, " known before");
}
