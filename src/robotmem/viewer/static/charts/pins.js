// Numbered marks, like the numbers in the list beside a chart.

import { colour } from "./canvas.js";

const HEIGHT = 20;
const MOST_LISTED = 3;

/** Each pin is [x, y, number]. Those that would cover each other share one mark. */
export function paintPins(pen, pins, fill) {
  const groups = [];
  for (const [x, y, number] of pins) {
    const near = groups.find((group) => Math.hypot(group.x - x, group.y - y) < HEIGHT);
    if (near) near.numbers.push(number);
    else groups.push({ x, y, numbers: [number] });
  }
  const panel = colour("panel");
  Object.assign(pen, { strokeStyle: panel, lineWidth: 1.5, textAlign: "center", textBaseline: "middle" });
  for (const { x, y, numbers } of groups.reverse()) {
    const [first, last] = [numbers[0], numbers.at(-1)];
    const text = numbers.length <= MOST_LISTED ? numbers.join(", ")
      : last - first === numbers.length - 1 ? `${first}–${last}`
      : `${numbers.slice(0, MOST_LISTED).join(", ")}…`;
    const width = Math.max(HEIGHT, pen.measureText(text).width + 12);
    pen.beginPath();
    pen.roundRect(x - width / 2, y - HEIGHT / 2, width, HEIGHT, HEIGHT / 2);
    pen.fillStyle = fill;
    pen.fill();
    pen.stroke();
    pen.fillStyle = panel;
    pen.fillText(text, x, y + 0.5);
  }
}
