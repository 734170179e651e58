// Painting many memories. Dots that would overlap become one, so that none hides another's colour.

import { colour, disc } from "./canvas.js";

const SHADES = 8;
const channels = (name) => colour(name).match(/[\d.]+/g).map(Number);

/** From all failures, through an even mix, to all successes. */
function shades() {
  const [failure, mixed, success] = ["failure", "mixed", "success"].map(channels);
  return Array.from({ length: SHADES + 1 }, (_, shade) => {
    const lean = (2 * shade) / SHADES - 1;
    const end = lean < 0 ? failure : success;
    return `rgb(${mixed.map((level, i) => level + (end[i] - level) * Math.abs(lean)).join()})`;
  });
}

/** `plane` holds x and y in turn. An outcome is 0 if unknown, 1 for failure and 2 for success. */
export function paintDots(pen, x, y, plane, outcomes) {
  const side = outcomes.length > 20000 ? 7 : 9;
  // Cells are fixed to the plane, so that dots do not shimmer while it is dragged.
  const [left, top] = [x(plane[0]), y(plane[1])];
  const cells = new Map();
  for (let i = 0; i < outcomes.length; i++) {
    const [a, b] = [x(plane[2 * i]), y(plane[2 * i + 1])];
    if (!(a >= x.from && a <= x.to && b <= y.from && b >= y.to)) continue;
    const key = Math.round((a - left) / side) * 4096 + Math.round((b - top) / side);
    let cell = cells.get(key);
    if (!cell) cells.set(key, (cell = { a: 0, b: 0, count: 0, outcomes: [0, 0, 0] }));
    cell.a += a;
    cell.b += b;
    cell.count++;
    cell.outcomes[outcomes[i]]++;
  }
  let most = 2;
  for (const { count } of cells.values()) most = Math.max(most, count);
  const [inks, unknown] = [shades(), colour("unknown")];
  const [least, largest] = cells.size > 1500 ? [1.2, 4.2] : cells.size > 150 ? [2.6, 7] : [4, 8];
  pen.globalAlpha = 0.88;
  for (const { a, b, count, outcomes: [, failures, successes] } of cells.values()) {
    const known = failures + successes;
    const radius = least + ((largest - least) * Math.log(count)) / Math.log(Math.max(most, 20));
    disc(pen, a / count, b / count, radius, known ? inks[Math.round((SHADES * successes) / known)] : unknown);
  }
  pen.globalAlpha = 1;
}
