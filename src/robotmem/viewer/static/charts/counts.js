// How often things happened over time, as stacked bars.

import { h } from "../dom.js";
import { timeLabel } from "../format.js";
import uPlot from "../vendor/uplot/uPlot.esm.js";
import { ink, plot, wholeSteps } from "./plot.js";

const MOST_BARS = 60;
const [SECOND, MINUTE, HOUR, DAY] = [1000, 60e3, 3600e3, 86400e3];
const WIDTHS = [
  [SECOND, "second"], [10 * SECOND, "10 seconds"], [MINUTE, "minute"], [10 * MINUTE, "10 minutes"],
  [HOUR, "hour"], [6 * HOUR, "6 hours"], [DAY, "day"], [7 * DAY, "week"], [30 * DAY, "30 days"],
  [365 * DAY, "year"], [36500 * DAY, "century"],
];

/** `kinds` are pairs of a colour's name and rising times in milliseconds. */
export function countsChart(kinds, label) {
  const first = Math.min(...kinds.map(([, times]) => times[0]));
  const last = Math.max(...kinds.map(([, times]) => times.at(-1)));
  const [width, unit] = WIDTHS.find(([each]) => (last - first) / each < MOST_BARS) ?? WIDTHS.at(-1);
  // So that a day's bar is the reader's day.
  const zone = new Date(first).getTimezoneOffset() * MINUTE;
  const start = Math.floor((first - zone) / width) * width + zone;
  const count = Math.floor((last - start) / width) + 1;
  let heights = new Array(count).fill(0);
  const stacked = kinds.map(([name, times]) => {
    heights = [...heights];
    for (const at of times) heights[Math.floor((at - start) / width)]++;
    return [name, heights];
  }).reverse();
  const paths = uPlot.paths.bars({ size: [0.8, 28, 2] });
  const { element } = plot("counts", { "aria-label": label }, {
    ms: 1,
    scales: {
      x: { time: true, range: [start - width / 2, start + (count + 0.5) * width] },
      y: { range: [0, Math.max(...heights)] },
    },
    padding: [8, 44, 0, 16],
    cursor: { show: false },
    axes: [
      { space: 130, values: (chart, marks) => marks.map(timeLabel(start, start + count * width)) },
      { space: 24, incrs: wholeSteps },
    ],
    series: [{}, ...stacked.map(([name]) => ({ paths, fill: ink(name), width: 0, points: { show: false } }))],
  }, [heights.map((_, i) => start + (i + 0.5) * width), ...stacked.map(([, tops]) => tops)]);
  return [element, h("p.hint.unit", `Each bar is ${/^\d/.test(unit) ? "" : "one "}${unit}.`)];
}
