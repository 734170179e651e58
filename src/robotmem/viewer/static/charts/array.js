// One array of a perception, drawn in the way that the address names.

import { read } from "../api.js";
import { fill, h } from "../dom.js";
import { significant, whole } from "../format.js";
import { choicesOf, pick, redrawing, refill } from "../parts/choices.js";
import { followCursor } from "./cursor.js";
import { columnPick, curveChart, curveLegend, curveNotes, hiddenIn, spanText } from "./curves.js";
import { imageSheet, SCALE, scalePicks } from "./images.js";
import { axisPicks, routeChart, routeNotes } from "./route.js";

const WAYS = {
  curves: "A curve for each column",
  rows: "A curve for each row",
  route: "Route",
  colour: "Colour image",
  heat: "Heat map",
  numbers: "Numbers",
};
const ASKED = ["way", "first", "across", "up", ...SCALE];
const WRITTEN_DIGITS = 6;
// Beside the largest number of a matrix, what is less than this share of it is a rounding error.
const ALMOST_NOTHING = 1e-12;

/** Each number comes as text with every digit, which the pointer shows. */
function matrix(rows) {
  const largest = Math.max(...rows.flat().map((text) => Math.abs(text)).filter(Number.isFinite));
  const brief = (text) => (!/[.e]/.test(text) || !Number.isFinite(+text) ? text
    : Math.abs(text) < ALMOST_NOTHING * largest ? "0" : significant(+text, WRITTEN_DIGITS));
  return h("table.matrix", rows.map((row) => h("tr", row.map((text) => h("td", { title: text }, brief(text))))));
}

function curveSheet(curves, path, choices) {
  const { starts, ends, stride, series } = curves;
  const drawn = curveChart(curves, path, { hidden: hiddenIn(choices) });
  const legend = curveLegend(curves, drawn, choices);
  const readout = h("span.hint", { "aria-live": "polite" });
  function describe(run) {
    drawn.mark(run === null ? null : (starts[run] + ends[run]) / 2);
    legend.write(series.map(({ low, high = low }) =>
      (run === null ? spanText([...low, ...high]) : spanText([low[run], high[run]], [low[run - 1], high[run + 1]]))));
    fill(readout, run === null ? curveNotes(curves)
      : starts[run] === ends[run] ? `sample ${whole(starts[run])}`
      : `samples ${whole(starts[run])} to ${whole(ends[run])}`);
  }
  followCursor(drawn.element, starts.length, (_, event) => (drawn.timeAt(event) - (stride - 1) / 2) / stride, describe);
  describe(null);
  return [drawn.element, h("footer", legend.element, readout)];
}

export function arrayFigure(memory_id, { path, summary, ...drawn }) {
  const choices = choicesOf(path);
  const [body, actions] = [h("div"), h("div.actions.small")];
  const ask = (more) => read("array", { memory_id, path, ...choices.all(ASKED), ...more });
  const load = redrawing(body, async () => show(await ask()));
  function choose(changes) {
    choices.set(changes);
    load();
  }
  function show({ ways = [], way, curves, route, images, numbers, file }) {
    const afresh = { first: null, across: null, up: null, hide: null };
    refill(actions,
      curves && columnPick(curves, (first) => choose({ first })),
      route && axisPicks(route, choose),
      way && images?.scale && scalePicks(images, choices, choose),
      pick("Draw as", ways.map((one) => [one, WAYS[one]]), way, (one) => choose({ ...afresh, way: one })));
    fill(body,
      file && h("img.picture", { src: file, alt: path }),
      images && imageSheet(images, path, async () => (await ask({ with_values: true })).images),
      numbers && h("div.matrices", numbers.map(matrix)),
      curves && curveSheet(curves, path, choices),
      route && [routeChart(route, `Route of ${path}`, { firstNumber: 0 }).element, h("p.hint", routeNotes(route))]);
  }
  show(drawn);
  if (ASKED.some(choices.get)) load();
  else if (!body.childElementCount) fill(body, h("button", { onclick: load }, "Draw"));
  return h("figure.panel", h("header", h("h2", path), h("span.hint", summary), actions), body);
}
