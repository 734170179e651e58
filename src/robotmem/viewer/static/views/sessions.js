// Sessions, and their outcome over time.

import { read } from "../api.js";
import { outcomeChart } from "../charts/outcomes.js";
import { h } from "../dom.js";
import { counted, duration, fixed, memoryCount, moment, whole } from "../format.js";
import { sessionLink } from "../parts/card.js";
import { chips } from "../parts/context.js";
import { countsOf } from "../parts/header.js";
import { outcome } from "../parts/outcome.js";
import { pager } from "../parts/pager.js";
import { empty } from "../parts/states.js";
import { changed, go } from "../route.js";

const SPANS = [100, 1000, 10000, 100000];
const FIRST_SPAN = 1000;

function choice(name, label, chosen, entries, reset = {}) {
  const onchange = ({ target }) => go(changed({ [name]: target.value, ...reset }));
  return h("select", { id: name, "aria-label": label, onchange },
    entries.map(([value, text]) => h("option", { value, selected: value === chosen }, text)));
}

export default async function sessionsView({ params, collection, store }) {
  const span = Number(params.get("span")) || FIRST_SPAN;
  const status = params.get("status") ?? "";
  const [overview, page, outcomes] = await Promise.all([
    store,
    read("sessions", { status, offset: params.get("offset"), collection }),
    read("outcomes", { n: span, collection }),
  ]);
  const total = countsOf(overview, collection).sessions;
  const title = h("h1.unseen", "Sessions");
  if (!total) {
    return [title, empty("No sessions yet", "What is recorded between ", h("code", "start_session"),
      " and ", h("code", "end_session"), " shows here as an episode.")];
  }
  const statuses = [["", "All"], ["open", "Open"], ["ended", "Ended"]];
  return [
    title,
    trend(outcomes, span, total),
    h("div.caption", h("span", `${counted(total, "session")}, the newest first`),
      choice("status", "Status", status, statuses, { offset: null })),
    page.items.length ? h("ol.panel.rows.sessions", page.items.map(row)) : empty(`No ${status} sessions`),
    pager(page, ["Newer", "Older"]),
  ];
}

function trend(outcomes, span, total) {
  const scores = outcomes.scores.filter((score) => score !== null);
  const mean = scores.reduce((sum, score) => sum + score, 0) / scores.length;
  const spans = SPANS.filter((_, i) => i === 0 || SPANS[i - 1] < total);
  const labelled = spans.map((n) => [n, n < total ? `Latest ${whole(n)}` : `All ${whole(total)}`]);
  return h("section.panel",
    h("header",
      h("h2", "Outcome over time"),
      scores.length > 0 &&
        h("span.hint", `mean ${fixed(mean)} over ${counted(scores.length, "scored session")}`),
      spans.length > 1 && choice("span", "Sessions to chart", Math.min(span, spans.at(-1)), labelled)),
    scores.length
      ? outcomeChart(outcomes)
      : h("p.hint", "None has a score. Pass ", h("code", "outcome_score"), " to ", h("code", "end_session"), "."));
}

function row(session) {
  return h("li",
    h("div",
      h("p.content", sessionLink(session.session_id, moment(session.started_at))),
      h("p.meta", h("span", memoryCount(session.memory_count)),
        session.ended_at && h("span", duration(session.started_at, session.ended_at)))),
    chips(session.context, session.more_fields) ?? h("span.hint", "no context"),
    outcome(session));
}
