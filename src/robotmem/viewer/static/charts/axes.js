// Scales, and the grid and labels round a plot.

import { colour, line } from "./canvas.js";

/** Maps `low..high` to the pixels `from..to`. `back` is the inverse. */
export function scale(low, high, from, to) {
  if (low === high) {
    const margin = Math.abs(low) / 10 || 1;
    [low, high] = [low - margin, high + margin];
  }
  const pixel = (value) => from + ((value - low) / (high - low)) * (to - from);
  const back = (at) => low + ((at - from) / (to - from)) * (high - low);
  return Object.assign(pixel, { low, high, from, to, back });
}

/** Round values about `spacing` pixels apart, each with its label. */
export function ticks({ low, high, from, to }, spacing, smallest = 0) {
  const rough = Math.max(smallest, ((high - low) * spacing) / Math.abs(to - from));
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough * 0.75);
  const first = Math.ceil(low / step - 1e-9);
  const count = Math.floor(high / step + 1e-9) - first + 1;
  return Array.from({ length: Math.min(count, 100) || 0 }, (_, i) => {
    const value = Number(((first + i) * step).toPrecision(14));
    return [value, Math.abs(value) >= 1e9 ? value.toExponential() : `${value}`];
  });
}

/** As `ticks`, and far enough apart that labels which stand side by side do not touch. */
function ticksAcross(pen, x, spacing) {
  const marks = ticks(x, spacing);
  const widest = Math.max(...marks.map(([, label]) => pen.measureText(label).width));
  // A label at the edge is pushed inwards by up to half its width.
  const isCrowded = marks.length > 1 && x(marks[1][0]) - x(marks[0][0]) < 1.5 * widest + 6;
  return isCrowded && spacing < x.to - x.from ? ticksAcross(pen, x, 1.5 * spacing) : marks;
}

/** The room that these labels need at the left. */
export const gutter = (pen, marks) =>
  12 + Math.max(16, ...marks.map(([, label]) => pen.measureText(label).width));

export function grid(pen, x, y, xMarks, yMarks) {
  const rule = colour("grid");
  Object.assign(pen, { fillStyle: colour("faint"), textAlign: "right", textBaseline: "middle" });
  for (const [value, label] of yMarks) {
    const at = Math.round(y(value)) + 0.5;
    line(pen, [[x.from, at], [x.to, at]], rule);
    pen.fillText(label, x.from - 7, at);
  }
  Object.assign(pen, { textAlign: "center", textBaseline: "top" });
  for (const [value, label] of xMarks) {
    const at = Math.round(x(value)) + 0.5;
    const half = pen.measureText(label).width / 2;
    line(pen, [[at, y.from], [at, y.to]], rule);
    pen.fillText(label, Math.max(half, Math.min(at, pen.canvas.clientWidth - half)), y.from + 7);
  }
}

/** The lowest and highest of the numbers among `values`. */
export function extent(values, start = 0, step = 1) {
  let [low, high] = [Infinity, -Infinity];
  for (let i = start; i < values.length; i += step) {
    if (values[i] === null) continue;
    if (values[i] < low) low = values[i];
    if (values[i] > high) high = values[i];
  }
  return low <= high ? [low, high] : [0, 1];
}

/** A view of a plane: its `centre`, and the `unit` of one pixel, which is the same both ways. */
export function fitted(xs, ys, width, height) {
  const unit = Math.max((xs[1] - xs[0]) / (width - 90), (ys[1] - ys[0]) / (height - 70));
  return { centre: [(xs[0] + xs[1]) / 2, (ys[0] + ys[1]) / 2], unit: unit > 0 ? unit : 0.01 };
}

/** Draws the grid of such a view, and returns its scales. */
export function planeGrid(pen, { centre, unit }, width, height, names) {
  const around = (middle, from, to) => {
    const half = (unit * Math.abs(to - from)) / 2;
    return scale(middle - half, middle + half, from, to);
  };
  const y = around(centre[1], height - 22, 4);
  const yMarks = ticks(y, 70);
  const x = around(centre[0], gutter(pen, yMarks), width - 2);
  grid(pen, x, y, ticksAcross(pen, x, 70), yMarks);
  Object.assign(pen, { textAlign: "right", textBaseline: "bottom" });
  pen.fillText(`${names[0]} →`, x.to - 4, y.from - 4);
  Object.assign(pen, { textAlign: "left", textBaseline: "top" });
  pen.fillText(`↑ ${names[1]}`, x.from + 4, y.to + 4);
  return [x, y];
}
