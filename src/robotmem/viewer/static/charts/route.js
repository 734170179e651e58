// Where an episode's steps were, joined in order.

import { axisName } from "../format.js";
import { extent, fitted, planeGrid } from "./axes.js";
import { colour, disc, line, surface } from "./canvas.js";
import { paintPins } from "./pins.js";

const MOST_NUMBERED = 30;

export function routeChart({ field, dimension, axes, stops }, offset) {
  const flat = stops.flat();
  const names = axes.map((axis) => axisName(axis, dimension));
  let chosen = null;
  const label = `The route of ${stops.length} steps by ${field}`;
  const { element, repaint } = surface("route", { "aria-label": label }, (pen, width, height) => {
    const view = fitted(extent(flat, 1, 3), extent(flat, 2, 3), width, height);
    const [x, y] = planeGrid(pen, view, width, height, names);
    const [accent, text] = ["accent", "text"].map(colour);
    line(pen, stops.map(([, a, b]) => [x(a), y(b)]), accent, 1.5);
    for (const [, a, b] of stops) disc(pen, x(a), y(b), 2.5, accent);
    const pinOf = ([step, a, b]) => [x(a), y(b), offset + step + 1];
    paintPins(pen, (stops.length > MOST_NUMBERED ? [stops[0], stops.at(-1)] : stops).map(pinOf), accent);
    paintPins(pen, stops.filter(([step]) => step === chosen).map(pinOf), text);
  });
  function highlight(step) {
    chosen = step;
    repaint();
  }
  return { element, highlight };
}
