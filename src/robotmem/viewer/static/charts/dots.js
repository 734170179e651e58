// Painting many memories. Dots that would overlap become one, so that none hides another's colour.

import { visible } from "../dom.js";
import { colour, disc, line } from "./canvas.js";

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

/** `plane` holds x and y in turn. `tallies` holds each one's sightings: unknown, failed and successful. */
export function paintDots(pen, x, y, plane, tallies) {
  const total = plane.length / 2;
  const side = total > 20000 ? 7 : 9;
  // Cells are fixed to the plane, so that dots do not shimmer while it is dragged.
  const [left, top] = [x(plane[0]), y(plane[1])];
  const cells = new Map();
  for (let i = 0; i < total; i++) {
    const [a, b] = [x(plane[2 * i]), y(plane[2 * i + 1])];
    if (!(a >= x.from && a <= x.to && b <= y.from && b >= y.to)) continue;
    const key = Math.round((a - left) / side) * 4096 + Math.round((b - top) / side);
    let cell = cells.get(key);
    if (!cell) cells.set(key, (cell = { a: 0, b: 0, count: 0, unknown: 0, failures: 0, successes: 0 }));
    cell.a += a;
    cell.b += b;
    cell.count++;
    cell.unknown += tallies[3 * i];
    cell.failures += tallies[3 * i + 1];
    cell.successes += tallies[3 * i + 2];
  }
  let most = 2;
  const seen = (cell) => cell.unknown + cell.failures + cell.successes;
  for (const cell of cells.values()) most = Math.max(most, seen(cell));
  const [inks, unknown] = [shades(), colour("unknown")];
  const [least, largest] = cells.size > 1500 ? [1.2, 4.2] : cells.size > 150 ? [2.6, 7] : [4, 8];
  pen.globalAlpha = 0.88;
  for (const cell of cells.values()) {
    const { a, b, count, failures, successes } = cell;
    const known = failures + successes;
    const radius = least + ((largest - least) * Math.log(seen(cell))) / Math.log(Math.max(most, 20));
    disc(pen, a / count, b / count, radius, known ? inks[Math.round((SHADES * successes) / known)] : unknown);
  }
  pen.globalAlpha = 1;
}

export function crossOut(pen, a, b) {
  for (const lean of [-6, 6]) line(pen, [[a - 6, b - lean], [a + 6, b + lean]], colour("bad"), 1.75);
}

/** Each has a place `at` and a `name`, which is written on the first side where it covers no other. */
export function paintThings(pen, x, y, things) {
  const seen = things.map((thing) => ({ ...thing, a: x(thing.at[0]), b: y(thing.at[1]) }))
    .filter(({ a, b }) => a >= x.from && a <= x.to && b <= y.from && b >= y.to);
  for (const { a, b, isGone, isNew } of seen) {
    if (isGone) crossOut(pen, a, b);
    else disc(pen, a, b, 5, colour(isNew ? "failure" : "success"));
  }
  const taken = seen.map(({ a, b }) => [a - 4, a + 4, b]);
  Object.assign(pen, { textAlign: "left", textBaseline: "middle", fillStyle: colour("text") });
  for (const { a, b, name } of seen.sort((one, other) => other.isNew - one.isNew)) {
    const text = visible(name);
    const { width } = pen.measureText(text);
    const isFree = ([left, middle]) => left >= x.from && left + width <= x.to
      && taken.every(([from, to, row]) => left > to || left + width < from || Math.abs(middle - row) > 11);
    const side = [[a + 9, b], [a - 9 - width, b], [a - width / 2, b - 14], [a - width / 2, b + 14]].find(isFree);
    if (!side) continue;
    taken.push([side[0], side[0] + width, side[1]]);
    pen.fillText(text, ...side);
  }
}
