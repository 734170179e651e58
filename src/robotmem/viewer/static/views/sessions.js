// Sessions, and their outcome over time.

import { read } from "../api.js";
import { outcomeChart } from "../charts/outcomes.js";
import { fill, h } from "../dom.js";
import { counted, duration, fixed, memoryCount, moment, number, whole } from "../format.js";
import { languageOf } from "../parts/card.js";
import { pick } from "../parts/choices.js";
import { chips, roundingAmong } from "../parts/context.js";
import { choice, controls, pathInput } from "../parts/controls.js";
import { exportPanel } from "../parts/export.js";
import { listed, narrowed } from "../parts/filters.js";
import { countsOf } from "../parts/header.js";
import { outcome } from "../parts/outcome.js";
import { pager } from "../parts/pager.js";
import { episodeName, flagBadges, forgetOrder } from "../parts/review.js";
import { elsewhere, empty, mistyped, problem, toast, unknownPaths } from "../parts/states.js";
import { auditable } from "../player/monitor.js";
import { changed, go, link } from "../route.js";

const SPANS = [100, 1000, 10000, 100000];
const FIRST_SPAN = 1000;
const STATUSES = [["", "All"], ["open", "Open"], ["ended", "Ended"]];
const DIRECTIONS = [["", "highest first"], ["up", "lowest first"]];
// What every row shows anyway.
const OWN = ["started_at", "outcome_score", "duration", "memory_count", "ended_at"];
// The parameters that say which sessions are listed, and in which order.
const LISTING = ["filter", "status", "since", "until", "sort", "direction", "audit"];
const UNFILTERED = {
  started_at: "Use From and To to choose the days on which sessions began.",
  ...Object.fromEntries(["ended_at", "duration", "memory_count"].map((path) => [path, `Sessions can be sorted by ${path}, but not filtered.`])),
};

export default async function sessionsView({ params, collection, store }) {
  const span = Number(params.get("span")) || FIRST_SPAN;
  const status = params.get("status") ?? "";
  const [sort, isUp] = [params.get("sort"), params.get("direction") === "up"];
  const audit = params.get("audit");
  forgetOrder();
  if (audit) toast("Auditing the episodes…");
  const asked = read("sessions", { ...listed(params), span, collection, chart: params.get("chart"), offset: params.get("offset") })
    .finally(() => audit && toast(""));
  const [overview, page] = await Promise.all([store, asked.catch((error) => ({ error }))]);
  const total = countsOf(overview, collection).sessions;
  const title = h("h1.unseen", "Sessions");
  if (!total) {
    return [title, elsewhere(overview, "sessions", "This collection has no sessions")
      ?? empty("No sessions yet", "What is recorded between ", h("code", "start_session"),
        " and ", h("code", "end_session"), " shows here as an episode.")];
  }
  // Its score is not among those of any context.
  const offered = read("fields", { collection })
    .then((fields) => ({ ...fields, paths: { outcome_score: [], ...fields.paths } }));
  const sortable = offered.then((fields) => [...OWN, ...fields.parameters.filter((path) => path !== "$session.outcome_score")]);
  const order = sort ? `by ${sort}, the ${isUp ? "lowest" : "highest"}` : `the ${isUp ? "oldest" : audit ? "worst" : "newest"}`;
  const list = new URLSearchParams([...params].filter(([name]) => LISTING.includes(name)));
  const linkTo = (id) => link("session", { id, list: `${list}` });
  const [auditing, exporting] = [h("span.auditing"), h("div.slot")];
  // The list need not wait for these.
  offered.then(({ episode }) => episode && read("player", { memory_id: episode })).then((outline) => {
    const series = auditable(outline?.tracks ?? []);
    if (!series.length && !audit) return;
    const options = [["", "nothing"], ...[...new Set([...series, audit ?? series[0]])].map((path) => [path, path])];
    const start = (path) => go(changed({ audit: path, sort: null, direction: null, offset: null }));
    fill(auditing, audit ? h("label", "Audit by", pick("Audit by", options, audit, start))
      : h("button.primary", { type: "button", onclick: () => start(series[0]), title: "Find the idle, truncated, jerky, repeated and odd episodes" }, "Audit"));
    const cameras = (outline?.tracks ?? []).filter(({ kind }) => kind === "camera").map(({ path }) => path);
    const kinds = { series, cameras, isStamped: Boolean(outline?.moments) };
    fill(exporting, exportPanel({ ...narrowed(params), collection }, kinds, overview.stats.db.includes("://")));
  }, () => {});
  return [
    title,
    controls(params, offered, [
      pathInput("sort", "Sort by", sort, sortable, { placeholder: audit ? "the audit" : OWN[0] }),
      h("label", "Order", choice("direction", "Order", isUp ? "up" : "", DIRECTIONS)),
      h("label", "Status", choice("status", "Status", status, STATUSES)),
      ...[["since", "From"], ["until", "To"]].map(([name, label]) =>
        h("label", label, h("input", { id: name, name, type: "date", value: params.get(name) }))),
      auditing,
    ], { refused: UNFILTERED }),
    page.error ? problem(page.error)
      : !page.total ? empty(`No ${status} sessions${["filter", "since", "until"].some((name) => params.has(name)) ? " pass the filters" : ""}`,
        unknownPaths(page.unknown_paths), `This collection has ${counted(total, "session")} in all.`)
      : [
        mistyped(page.unknown_paths),
        status !== "open" && trend(page.outcomes, span, page.total, offered, linkTo),
        exporting,
        h("div.caption", h("span", { role: "status" },
          counted(page.total, `${status} session`.trim()), page.total < total && ` of ${whole(total)}`, `, ${order} first`,
          audit && `. The audit flags ${whole(page.flagged)}.`)),
        h("ol.panel.rows.sessions", rows(page, sort, linkTo)),
        pager(page, sort || isUp || audit ? ["Before", "After"] : ["Newer", "Older"]),
      ],
  ];
}

function trend(outcomes, span, total, offered, linkTo) {
  const isScore = outcomes.path === "outcome_score";
  const scores = outcomes.scores.filter((score) => score !== null);
  const unscored = outcomes.scores.length - scores.length;
  const mean = scores.reduce((sum, score) => sum + score, 0) / scores.length;
  const spans = [...new Set([...SPANS, span].map((n) => Math.min(n, total)))].sort((a, b) => a - b);
  const labelled = spans.map((n) => [n, n < total ? `Latest ${whole(n)}` : `All ${whole(total)}`]);
  // "All" must stay all when a filter is removed.
  const onchange = ({ target: { value } }) => go(changed({ span: SPANS.find((n) => n >= value) ?? value }));
  const charts = h("div.actions");
  offered.then(({ measures }) => {
    const paths = new Set(["outcome_score", outcomes.path, "duration", ...measures.map((path) => path.replace(/^\$session\./, ""))]);
    fill(charts, choice("chart", "Chart", outcomes.path, [...paths].map((path) => [path, path]),
      ({ target }) => go(changed({ chart: target.value }))));
  }, () => {});
  return h("section.panel",
    h("header",
      h("h2", `${isScore ? "Outcome" : outcomes.path} over time`),
      scores.length > 0 && h("span.hint", isScore ? `mean ${fixed(mean)} over ${counted(scores.length, "scored session")}`
        : `mean ${number(mean)} over ${counted(scores.length, "session")}`,
      unscored > 0 && `, and ${whole(unscored)} without ${isScore ? "a score" : "a number there"}`),
      charts,
      spans.length > 1 && choice("span", "Sessions to chart", Math.min(span, total), labelled, onchange)),
    scores.length
      ? outcomeChart(outcomes, linkTo)
      : h("p.hint", span < total ? `None of the latest ${whole(span)} has ` : "None has ",
        isScore ? "a score. Open an episode to mark it." : "a number there."));
}

/** The value that a session was sorted by comes first, as it may be far down its context, or a memory's. */
function rows({ items, values, openings, audits }, sort, linkTo) {
  const path = sort?.replace(/^\$session\./, "");
  const shown = items.map((session, i) => ({
    ...session,
    context: !sort || OWN.includes(path) || values[i] === "null" ? session.context
      : [[path, values[i]], ...session.context.filter(([other]) => other !== path)],
  }));
  const rounding = roundingAmong(shown);
  return shown.map((session, i) => h("li",
    h("div",
      h("p", h("a", { href: linkTo(session.session_id) }, episodeName(session) ?? moment(session.started_at))),
      h("p.meta", episodeName(session) && Date.parse(session.started_at) > 0 && h("time", moment(session.started_at)),
        h("span", memoryCount(session.memory_count)),
        session.ended_at > session.started_at && h("span", duration(session.started_at, session.ended_at)))),
    h("div.memory",
      openings[i] && h("p.content", { lang: languageOf(openings[i]), dir: "auto" }, h("a", { href: linkTo(session.session_id) }, openings[i])),
      audits[i]?.reason && h("p.verdict", flagBadges(audits[i].flags), h("span", audits[i].reason)),
      chips(session.context.filter(([path]) => path !== "episode" || path === sort), session.more_fields, rounding)),
    outcome(session)));
}
