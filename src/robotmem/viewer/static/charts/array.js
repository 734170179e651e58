// One array of a perception, drawn in the way that the address names.

import { read } from "../api.js";
import { fill, h } from "../dom.js";
import { whole } from "../format.js";
import { choicesOf, pick, redrawing, refill } from "../parts/choices.js";
import { followCursor } from "./cursor.js";
import { curveChart, curveLegend, curveNotes, curvePages, hiddenIn, spanText } from "./curves.js";
import { imageSheet, SCALES } from "./images.js";
import { axisPicks, routeChart, routeNotes } from "./route.js";

const WAYS = {
  curves: "A curve for each column",
  rows: "A curve for each row",
  route: "Route",
  colour: "Colour image",
  heat: "Heat map",
};
const ASKED = ["way", "first", "across", "up", "is_full"];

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
  const load = redrawing(body, async () =>
    show(await read("array", { memory_id, path, ...Object.fromEntries(ASKED.map((key) => [key, choices.get(key)])) })));
  function choose(changes) {
    choices.set(changes);
    load();
  }
  function show({ ways = [], way, curves, route, images, file }) {
    const afresh = { first: null, across: null, up: null, hide: null };
    refill(actions,
      curves && pick("Columns", curvePages(curves), curves.first, (first) => choose({ first })),
      route && axisPicks(route, choose),
      way && images && (images.beyond > 0 || choices.get("is_full")) &&
        pick("Scale", SCALES, choices.get("is_full") ?? "", (is_full) => choose({ is_full })),
      pick("Draw as", ways.map((one) => [one, WAYS[one]]), way, (one) => choose({ ...afresh, way: one })));
    fill(body,
      file && h("img.picture", { src: file, alt: path }),
      images && imageSheet(images, path),
      curves && curveSheet(curves, path, choices),
      route && [routeChart(route, `Route of ${path}`, { firstNumber: 0 }).element, h("p.hint", routeNotes(route))]);
  }
  show(drawn);
  if (ASKED.some(choices.get)) load();
  else if (!body.childElementCount) fill(body, h("button", { onclick: load }, "Draw"));
  return h("figure.panel", h("header", h("h2", path), h("span.hint", summary), actions), body);
}
