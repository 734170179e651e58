// Positions in order, as lines in a plane.

import { axisName, counted, whole } from "../format.js";
import { pickNumber } from "../parts/choices.js";
import { extent, fitted, planeGrid } from "./axes.js";
import { colour, disc, line, surface } from "./canvas.js";
import { inkOf } from "./curves.js";
import { paintPins } from "./pins.js";

const MOST_NUMBERED = 30;
const MOST_DOTTED = 500;
const REACH = 24;

const nameOf = ({ names, dimension }, axis) => names?.[axis] ?? axisName(axis, dimension);

/** `onchoose` gets `across` and `up`. */
export function axisPicks(route, onchoose) {
  if (route.dimension < 3) return [];
  const [across, up] = route.axes;
  const named = (arrow) => (axis) => `${arrow} ${nameOf(route, axis)}`;
  return [
    pickNumber("Across", route.dimension, across, named("→"), (axis) => onchoose({ across: axis, up })),
    pickNumber("Up", route.dimension, up, named("↑"), (axis) => onchoose({ across, up: axis })),
  ];
}

export const routeNotes = ({ stride, lines }) => [
  stride > 1 && `One of every ${whole(stride)} steps. `,
  lines.length > 1 && `${counted(lines.length, "point")} a step, each with a line. `,
  lines.some(([xs, ys]) => xs.includes(null) || ys.includes(null)) && "Broken where values are missing. ",
];

/**
 * `mark` and `select` take times, as in `route.at`, and a click gives `onpick` one. Steps are numbered
 * from `firstNumber`, if there is one.
 */
export function routeChart(route, label, { firstNumber = null, onpick = null } = {}) {
  const { at, lines } = route;
  const [xs, ys] = [0, 1].map((axis) => extent(lines.flatMap((one) => one[axis])));
  const names = route.axes.map((axis) => nameOf(route, axis));
  const upTo = (time) => at.findLastIndex((each) => each <= time);
  let [now, stretch, pixels] = [null, null, []];

  function trace(pen, points, from, to, stroke, width) {
    let start = from;
    for (let i = from; i <= to + 1; i++) {
      if (i <= to && points[i]) continue;
      if (i - start === 1) disc(pen, ...points[start], width, stroke);
      else line(pen, points.slice(start, i), stroke, width);
      start = i + 1;
    }
  }

  function paint(pen, width, height) {
    const [x, y] = planeGrid(pen, fitted(xs, ys, width, height), width, height, names);
    const [accent, text, panel] = ["accent", "text", "panel"].map(colour);
    const reached = now === null ? -1 : upTo(now);
    const isNumbered = firstNumber !== null;
    pixels = lines.map(([across, up]) => across.map((a, i) => (a === null || up[i] === null ? null : [x(a), y(up[i])])));
    pixels.forEach((points, place) => {
      const stroke = lines.length > 1 ? colour(inkOf(place)) : accent;
      pen.globalAlpha = 0.2;
      if (stretch) trace(pen, points, at.findLastIndex((each) => each < stretch[0]) + 1, upTo(stretch[1]), accent, 11);
      pen.globalAlpha = isNumbered ? 1 : 0.4;
      trace(pen, points, 0, at.length - 1, stroke, 1.5);
      pen.globalAlpha = 1;
      if (!isNumbered) trace(pen, points, 0, reached, stroke, 2.2);
      else if (at.length <= MOST_DOTTED) for (const point of points) if (point) disc(pen, ...point, 2.2, stroke);
      if (isNumbered || !points[reached]) return;
      disc(pen, ...points[reached], 6.5, panel);
      disc(pen, ...points[reached], 4.5, lines.length > 1 ? stroke : text);
    });
    if (!isNumbered) return;
    const pinsOf = (steps) => steps.filter((i) => pixels[0][i]).map((i) => [...pixels[0][i], at[i] + firstNumber]);
    paintPins(pen, pinsOf(at.length > MOST_NUMBERED ? [0, at.length - 1] : [...at.keys()]), accent);
    paintPins(pen, pinsOf(at[reached] === now ? [reached] : []), text);
  }

  function onclick({ offsetX, offsetY }) {
    let [nearest, least] = [null, REACH];
    for (const points of pixels) {
      points.forEach((point, i) => {
        const distance = point ? Math.hypot(point[0] - offsetX, point[1] - offsetY) : Infinity;
        if (distance < least) [nearest, least] = [at[i], distance];
      });
    }
    if (nearest !== null) onpick(nearest);
  }

  const attributes = { "aria-label": label, onclick: onpick && onclick, class: onpick && "picks" };
  const { element, repaint } = surface("route", attributes, paint);
  return {
    element,
    mark(time) {
      now = time;
      repaint();
    },
    select(chosen) {
      stretch = chosen;
      repaint();
    },
  };
}
