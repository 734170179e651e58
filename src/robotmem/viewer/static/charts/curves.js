// Signals over their samples. A thinned one is drawn from each run's lowest to its highest value.

import { fill, h } from "../dom.js";
import { number, whole } from "../format.js";
import { extent, grid, gutter, scale, ticks } from "./axes.js";
import { colour, disc, line, surface } from "./canvas.js";
import { followCursor } from "./cursor.js";

const INKS = 8;
const inkOf = (channel) => `series-${channel % INKS}`;
const span = (low, high) => (low === high ? number(low) : `${number(low)} to ${number(high)}`);

/** The unbroken stretches of a series, as lists of [run, value]. */
function stretches({ low, high }) {
  const found = [[]];
  low.forEach((value, run) => {
    if (value === null) found.push([]);
    else found.at(-1).push([run, value], [run, high[run]]);
  });
  return found.filter((stretch) => stretch.length);
}

export function curveChart({ length, stride, series }, path) {
  const runs = series[0].low.length;
  const shown = new Set(series.keys());
  const values = series.map(() => h("span"));
  const readout = h("span.hint", { "aria-live": "polite" });
  let x;
  let place = null;

  const { element, repaint } = surface("curves", { "aria-label": `Curves of ${path}` }, (pen, width, height) => {
    const drawn = [...shown].map((channel) => series[channel]);
    const [low, high] = extent(drawn.flatMap((one) => [...one.low, ...one.high]));
    const margin = (high - low) / 20;
    const y = scale(low - margin, high + margin, height - 22, 6);
    const yMarks = ticks(y, 40);
    x = scale(0, length - 1, gutter(pen, yMarks), width - 8);
    const wide = Math.max(2, x(stride) - x(0));
    pen.fillStyle = colour("gap");
    for (const run of new Set(drawn.flatMap((one) => one.gaps))) {
      const from = Math.max(x.from, x(run * stride) - wide / 2);
      pen.fillRect(Math.floor(from), y.to, Math.ceil(Math.min(wide, x.to - from)) + 1, y.from - y.to);
    }
    grid(pen, x, y, ticks(x, 90, 1), yMarks);
    for (const channel of shown) {
      const ink = colour(inkOf(channel));
      for (const stretch of stretches(series[channel])) {
        const points = stretch.map(([run, value]) => [x(run * stride), y(value)]);
        line(pen, points, ink, stride > 1 ? 1.1 : 1.6);
        if (points.length === 2 || length <= 40) for (const [a, b] of points) disc(pen, a, b, 2, ink);
      }
    }
    if (place !== null) line(pen, [[x(place * stride), y.from], [x(place * stride), y.to]], colour("faint"));
  });

  function describe(run) {
    place = run;
    series.forEach(({ low, high }, channel) => {
      const known = run === null ? [...low, ...high] : [low[run], high[run]];
      fill(values[channel], known.some((v) => v !== null) ? span(...extent(known)) : "no value");
    });
    const [first, last] = [run * stride, Math.min(length, (run + 1) * stride) - 1].map(whole);
    fill(readout, run !== null ? (first === last ? `sample ${first}` : `samples ${first} to ${last}`) : [
      stride > 1 && `Lowest and highest of every ${whole(stride)} samples. `,
      series.some((one) => one.gaps.length) && "Shaded where values are missing.",
    ]);
    repaint();
  }

  function key(channel) {
    const onclick = ({ currentTarget }) => {
      if (!shown.delete(channel)) shown.add(channel);
      currentTarget.ariaPressed = shown.has(channel);
      repaint();
    };
    return h("li", h("button", { "aria-pressed": "true", onclick },
      h("i", { style: { background: `var(--${inkOf(channel)})` } }),
      series.length > 1 && h("b", `[${channel}]`), values[channel]));
  }

  followCursor(element, runs, (pixel) => x.back(pixel) / stride, describe);
  describe(null);
  return [element, h("footer", h("ul.legend.channels", [...series.keys()].map(key)), readout)];
}
