// Memories by place, coloured by success.

import { bytesOf, read } from "../api.js";
import { scatter } from "../charts/scatter.js";
import { fill, h } from "../dom.js";
import { apart, axisName, counted, memoryCount, number, significant, whole, within } from "../format.js";
import { card } from "../parts/card.js";
import { MOST_OPTIONS } from "../parts/choices.js";
import { roundingAmong } from "../parts/context.js";
import { NONE, choice, controls, goTogether, pathIn, pathInput } from "../parts/controls.js";
import { contextFilter } from "../parts/filters.js";
import { legend } from "../parts/outcome.js";
import { empty, emptyCollection, mistyped, notice, problem, unknownPaths } from "../parts/states.js";
import { remember } from "../route.js";
import { thingsMap } from "./things.js";

const OF_THE_PLANE = ["x", "y", "zoom"];
const OF_THE_POINTS = ["across", "up", ...OF_THE_PLANE];
const SHOWS = [["", "things"], ["memories", "all memories"]];
const RESETS = { show: ["field", "success", "dimension", ...OF_THE_POINTS], field: ["dimension", ...OF_THE_POINTS], dimension: OF_THE_POINTS, across: OF_THE_PLANE, up: OF_THE_PLANE, filter: ["zoom"] };
const MOST_COORDINATES = 7;
const ALL_DIGITS = 15;

export default async function mapView({ params, collection, store }) {
  const offered = read("fields", { collection });
  const narrowing = { context_filter: contextFilter(params), collection };
  const [overview, fields, things] = await Promise.all([store, offered, read("changes", narrowing).catch(() => null)]);
  const isOfThings = params.get("show") !== "memories" && !params.has("field") && things?.changes.length > 0;
  const shows = things?.changes.length > 0 && h("label", "Show", choice("show", "Show", isOfThings ? "" : "memories", SHOWS));
  if (isOfThings) {
    const onlyThings = new URLSearchParams([...params, ["filter", '{"present": {"$exists": true}}']]);
    return [
      h("h1.unseen", "Map"),
      controls(params, offered, [shows]),
      await thingsMap(things, { collection, context_filter: contextFilter(onlyThings) }, params),
    ];
  }
  const field = params.get("field") ?? fields.spatial[0];
  const success = pathIn(params, "success", fields.outcomes.find((path) => goTogether(fields, path, field)));
  const scope = { field, success, dimension: params.get("dimension"), ...narrowing };
  const asked = { ...scope, across: params.get("across"), up: params.get("up") };
  const dots = field ? await read("dots", asked).catch((error) => ({ error })) : {};
  // What was chosen for the reader could be another path tomorrow.
  if (dots.count) remember({ field, success: success ?? NONE });
  const lengths = Object.entries(dots.lengths ?? {}).filter(([length]) => length > 0);
  return [
    h("h1.unseen", "Map"),
    controls(params, offered, [
      shows,
      pathInput("field", "Place", field, fields.spatial),
      pathInput("success", "Colour", success, fields.measures, { isOptional: true }),
      lengths.length > 1 && h("label", "Points", choice("dimension", "Points", dots.dimension,
        lengths.map(([length, count]) => [length, `${length}-D (${whole(count)})`]))),
      dots.dimension > 2 && axisChoices(dots),
    ], { resets: RESETS }),
    dots.error ? problem(dots.error)
      : dots.count ? await drawn(dots, { ...scope, dimension: dots.dimension }, fields.outcomes.includes(success), params)
      : emptyCollection(overview, collection) ?? nowhere(field, dots),
  ];
}

/** The address has both axes or neither. To choose the other's axis swaps them. */
function axisChoices({ axes, dimension }) {
  const entries = [...new Set([...Array(Math.min(dimension, MOST_OPTIONS)).keys(), ...axes])]
    .map((axis) => [axis, axisName(axis, dimension)]);
  const selects = [["across", "Across"], ["up", "Up"]].map(([name, label], i) =>
    choice(name, label, axes[i], entries, ({ target }) => {
      if (selects[1 - i].value === target.value) selects[1 - i].value = axes[i];
      for (const select of selects) delete select.dataset.shown;
      target.form.requestSubmit();
    }));
  return selects.map((select) => h("label", select.ariaLabel, select));
}

function nowhere(field, { unknown_paths }) {
  const example = h("code", '{"spatial": {"position": [1.3, 0.7, 0.4]}}');
  return empty("Nothing to put on the map",
    unknownPaths(unknown_paths) ||
      (field && ["No memory that passes the filters has a point at ", h("code", field), ". "]),
    "A point is a list of numbers, or an x, y and z, in a memory's context, as in ", example, ". Type its path under Place.");
}

/** For the three counts of a tally. Only a path that is named for success says "success". */
function wordsFor({ mark, extent: [least, most], are_flags }, isOutcome) {
  const split = within(mark, (most - least) / 100);
  if (isOutcome && least >= 0 && most <= 1) return ["unknown", "failure", "success"];
  return ["unknown", ...(are_flags ? ["false", "true"] : [`below ${split}:`, `${split} or more:`])];
}

const described = (tally, words) => [["success", 2], ["failure", 1], ["unknown", 0]]
  .filter(([, i]) => tally[i]).map(([kind, i]) => [kind, `${words[i]} ${whole(tally[i])}`]);

function leftOut({ lengths, dimension }) {
  const others = Object.entries(lengths).filter(([length]) => length !== `${dimension}`).reverse();
  return others.length > 0 && h("footer.hint", "Not drawn: ", others.map(([length, count]) =>
    `${whole(count)} ${length > 0 ? `with a ${length}-D point` : "without a point there"}`).join(", "), ".");
}

function numbersIn(params, ...names) {
  const numbers = names.flatMap((name) => params.get(name)?.split(",") ?? [NaN]).map(Number);
  return numbers.every(Number.isFinite) ? numbers : [];
}

async function drawn(dots, scope, isOutcome, params) {
  const tallies = new Uint32Array(bytesOf(dots.tallies).buffer);
  const counts = [0, 0, 0];
  tallies.forEach((count, i) => (counts[i % 3] += count));
  const words = scope.success && wordsFor(dots, isOutcome);
  const [across, up] = dots.axes;
  const side = h("aside.panel.nearest", { "aria-live": "polite" },
    empty("Click the map", "The nearest memories show here. Drag to move, and scroll to zoom. ",
      "With the keyboard: arrows, + and −, and Enter."));
  let latest = 0;

  async function pick(x, y) {
    const turn = ++latest;
    const found = await read("nearest", { ...scope, across, up, x, y }).catch((error) => ({ error }));
    if (turn !== latest) return;
    if (found.error) return void fill(side, problem(found.error));
    chart.mark([x, y], found.memories.map((memory) => memory.at));
    fill(side, nearestList(found, scope.field, words));
  }

  const plane = { dimension: dots.dimension, across, up };
  const [middleX, middleY, unit] = numbersIn(params, "zoom");
  const chart = scatter({
    plane: new Float64Array(bytesOf(dots.plane).buffer),
    tallies,
    outdated: dots.outdated,
    names: dots.dimension > 1 ? dots.axes.map((axis) => axisName(axis, dots.dimension)) : [scope.field, ""],
    start: unit > 0 ? { centre: [middleX, middleY], unit } : null,
    onmove: (view) => remember({
      ...plane,
      zoom: view && [...view.centre.map((middle) => within(middle, view.unit / 10)), number(view.unit)].join(),
    }),
    onpick(place, pixel) {
      const [x, y] = place.map((value) => Number(within(value, pixel)));
      remember({ ...plane, x, y });
      pick(x, y);
    },
  });
  const clicked = numbersIn(params, "x", "y");
  if (clicked.length) await pick(...clicked);
  const key = words ? described(counts, words) : [];
  if (counts[1] && counts[2]) key.push(["mixed", "both at one place"]);
  if (dots.outdated.length) key.push(["outdated", `outdated ${whole(dots.outdated.length)}`]);
  const sightings = counts[0] + counts[1] + counts[2];
  const isGrey = words && counts[0] === sightings && !dots.unknown_paths.includes(scope.success);
  return [
    mistyped(dots.unknown_paths),
    isGrey && notice("None of these has a number or a flag at ", h("code", scope.success), ", so all are grey."),
    h("div.columns.atlas",
      h("section.panel",
        h("header", h("h2", memoryCount(dots.count)),
          sightings > dots.count && h("span.hint", counted(sightings, "sighting")),
          key.length > 0 && legend(key),
          chart.buttons),
        chart.element,
        leftOut(dots)),
      side),
  ];
}

function nearestList({ target, memories }, field, words) {
  if (!memories.length) return empty("Nothing is here now", "The store has changed. Reload the page.");
  const rest = target.length - MOST_COORDINATES;
  const place = target.slice(0, MOST_COORDINATES).map((value) => significant(value, ALL_DIGITS)).join(", ") + (rest > 0 ? `, and ${rest} more` : "");
  const away = apart(memories.map((memory) => Number(memory.away.toPrecision(12))), 2);
  const rounding = roundingAmong(memories);
  return [
    h("header", h("h2", "Nearest to"), h("code.hint", `[${place}]`)),
    h("ol.rows", memories.map((memory, i) =>
      h("li", h("span.step", i + 1), card(memory, {
        fields: memory.context.filter(([path]) => path !== field),
        lead: [h("b", `${away(Number(memory.away.toPrecision(12)))} away`),
          words && memory.tally[1] + memory.tally[2] > 0 && described(memory.tally, words).map(([kind, text]) => h("span.tally", h("i", { class: kind }), text))],
        dated: false,
        rounding,
      })))),
  ];
}
