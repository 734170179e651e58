// How well each value of a parameter did, over all time and of late.

import { read } from "../api.js";
import { intervalChart } from "../charts/intervals.js";
import { fill, h } from "../dom.js";
import { apart, counted, fixed, moment, significant, whole } from "../format.js";
import { NONE, choice, controls, goTogether, pathIn, pathInput } from "../parts/controls.js";
import { condition, contextFilter } from "../parts/filters.js";
import { legend } from "../parts/outcome.js";
import { pager } from "../parts/pager.js";
import { empty, emptyCollection, mistyped, notice, problem, unknownPaths } from "../parts/states.js";
import { link, remember } from "../route.js";
import { typeable } from "../values.js";

const RANGES = [["", "as suits"], [0, "each alone"], ...[5, 10, 20, 40].map((n) => [n, `in ${n} ranges`])];
// With less weight, a recent mean only tells how the last trials went, long ago.
const LEAST_WEIGHT = 0.25;
const LONGEST_NAME = 200;

export default async function evidenceView({ params, collection, store }) {
  const offered = read("fields", { collection });
  const [overview, fields] = await Promise.all([store, offered]);
  const fits = (one, other) => one !== other && goTogether(fields, one, other);
  const by = pathIn(params, "by", fields.parameters.find((each) => fits(each, params.get("path") ?? "") && each !== fields.measures[0]));
  const path = params.get("path") ?? fields.measures.find((each) => fits(each, by)) ?? fields.measures[0];
  const given = Object.fromEntries(["half_life", "ranges", "offset"].map((name) => [name, params.get(name)]));
  const asked = { path, by, ...given, context_filter: contextFilter(params), collection };
  const found = path ? await read("evidence", asked).catch((error) => ({ error })) : {};
  // What was chosen for the reader could be another path tomorrow.
  if (found.total) remember({ path, by: by ?? NONE });
  const halfLife = h("input", {
    id: "half_life", name: "half_life", value: given.half_life, autocomplete: "off",
    placeholder: found.half_life ?? "4d", title: "Such as 30min, 12h or 4d",
    onchange: ({ target }) => target.form.requestSubmit(),
  });
  return [
    h("h1.unseen", "Evidence"),
    controls(params, offered, [
      pathInput("path", "Mean of", path, fields.measures),
      pathInput("by", "Against", by, fields.parameters, { isOptional: true }),
      h("label", "Half-life", halfLife),
      (found.numbers > 1 || given.ranges) && h("label", "Values", choice("ranges", "Values", given.ranges ?? "", RANGES)),
    ], { resets: { by: ["ranges"] } }),
    found.error ? problem(found.error)
      : found.total ? drawn(found, { path, by, trial: path.startsWith("$session.") ? "episode" : "sighting" }, params.getAll("filter"))
      : emptyCollection(overview, collection) ?? nothing(found, path, by),
  ];
}

function nothing({ unknown_paths, left_out }, path, by) {
  const example = h("code", '{"params": {"force": 12}, "task": {"success": true}}');
  return empty("Nothing to count",
    unknownPaths(unknown_paths) || (left_out
      ? [`None of ${counted(left_out, path.startsWith("$session.") ? "episode" : "sighting")} has a number or a flag at `, h("code", path),
        by && [" and a value at ", h("code", by)], ". "]
      : path && "No memory passes the filters. "),
    "Evidence is a number or a flag in memories' contexts, as in ", example, ".");
}

/** What holds the means and their intervals. */
function rangeOf(groups) {
  const means = groups.flatMap(({ ever, lately }) => [ever.mean, lately.mean]);
  // That of two trials is so wide that it would flatten all else.
  const ends = groups.flatMap(({ ever, lately }) => [ever, lately])
    .flatMap(({ weight, low, high }) => (weight > 2 && low !== null ? [low, high] : []));
  const [low, high] = [Math.min(...means, ...ends), Math.max(...means, ...ends)];
  return low < high ? [low, high] : [low - 1, high + 1];
}

function drawn(found, { path, by, trial }, filters) {
  const all = [...found.items, ...found.charted];
  for (const group of all) if (group.lately.weight < LEAST_WEIGHT) Object.assign(group.lately, { isOld: true, low: null });
  const range = found.is_share ? [0, 1] : rangeOf(all);
  const means = found.items.map(({ ever }) => ever.mean);
  const end = apart(all.flatMap(({ at, from, to }) => (at === null ? [] : [Number(from), Number(to)])));
  const bound = (json) => (/^-?\d+$/.test(json) ? json : end(Number(json)));
  const name = ({ at, from, to }) => (!by ? "all"
    : at === null ? typeable(from).replace(new RegExp(`^(.{${LONGEST_NAME}}).+`, "su"), "$1…")
    : from === to ? bound(from) : `${bound(from)} to ${bound(to)}`);
  const measure = ({ mean, low, high }) => {
    // A score has no interval beyond 0 and 1, though Student's may.
    const figure = found.is_share ? (value) => fixed(Math.max(0, Math.min(1, value))) : apart([...means, mean, low, high]);
    return [h("b", figure(mean)), low !== null && h("span.hint", ` ${figure(low)} to ${figure(high)}`)];
  };
  const search = ({ from, to }) => link(trial === "episode" ? "sessions" : "search", {
    filter: [...filters, ...(!by ? []
      : from === to ? [condition(by, "$eq", from)] : [condition(by, "$gte", from), condition(by, "$lte", to)])],
  });
  const readout = h("span.hint");
  const onpoint = (group) => fill(readout, group && [
    `${name(group)}: `, measure(group.ever), ` of ${whole(group.ever.count)}`,
    group.lately.isOld ? ", at last " : ", recently ", measure(group.lately),
  ]);
  const key = legend([
    ["unknown", "all time"],
    ["success", `recent, with a half-life of ${found.half_life}`],
    ...(all.some(({ lately }) => lately.isOld) ? [["old", "the same, but not tried of late"]] : []),
    ["whisker", "95% interval"],
  ]);
  const others = found.total - found.numbers;
  return [
    mistyped(found.unknown_paths),
    found.numbers > found.charted.length &&
      notice(`${whole(found.numbers)} values are too many to chart. Choose ranges under Values.`),
    found.charted.length > 1 && h("section.panel",
      h("header", h("h2", `${path} against ${by}`),
        others > 0 && h("span.hint", `and in the table ${counted(others, "value that is no number", "values that are no numbers")}`)),
      intervalChart(found.charted, { range, names: [by, path], onpoint }),
      h("footer", key, readout)),
    h("div.caption",
      h("span", { role: "status" },
        counted(found.trials, trial),
        by && ` in ${counted(found.total, found.is_ranged ? "range" : "value")}, the best supported by recent ${trial}s first`,
        found.left_out > 0 && `. Left out for lack of a value: ${counted(found.left_out, trial)}`),
      found.charted.length < 2 && key),
    h("table.panel.evidence",
      h("thead", h("tr", h("th", by ?? ""), h("th", "Recent"), h("th", "All time"),
        h("th.scale", h("div", range.map((value) => h("span", apart(range)(value))))), h("th", "Last seen"))),
      h("tbody", found.items.map((group) => h("tr",
        h("th", { scope: "row", class: group.at !== null && "numeric" }, h("a", { href: search(group), title: `Find these ${trial}s` }, name(group))),
        h("td", { class: group.lately.isOld && "old" }, measure(group.lately),
          h("small", group.lately.isOld ? "not tried of late" : `weight ${significant(group.lately.weight, 2)}`)),
        h("td", measure(group.ever), h("small", counted(group.ever.count, trial))),
        h("td.scale", whisker(group.lately, "lately", range), whisker(group.ever, "ever", range)),
        h("td.hint", moment(group.ever.last_seen)))))),
    pager(found, ["Better", "Worse"]),
  ];
}

function whisker(measured, span, [least, most]) {
  const share = (value) => Math.max(0, Math.min(100, 100 * ((value - least) / (most - least))));
  const { mean, low, high, isOld } = measured;
  return h("div.interval", { class: span },
    low !== null && h("span", { style: { left: `${share(low)}%`, right: `${100 - share(high)}%` } }),
    h("i", { class: isOld && "old", style: { left: `${share(mean)}%` } }));
}
