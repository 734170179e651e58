// Means against a number, each with its interval: all time beside the recent.

import { colour } from "./canvas.js";
import { ink, plot } from "./plot.js";

const SPANS = { ever: "unknown", lately: "success" };
const ASIDE = { ever: -4.5, lately: 4.5 };

/** uPlot never ends an axis whose steps are too small to add, as between two times in nanoseconds. */
function widened([low, high], parts) {
  const margin = Math.max(high / parts - low / parts, Math.abs(low) * 1e-12) || 1;
  return [low - margin, high + margin];
}

/**
 * Each of `groups` has its place `at`, and for each span a mean with its `low` and `high`.
 * `onpoint` gets the group under the pointer, or nothing.
 */
export function intervalChart(groups, { range, names: [parameter, measure], onpoint }) {
  const sorted = groups.toSorted((a, b) => a.at - b.at);
  const [first, last] = [sorted[0].at, sorted.at(-1).at];
  const across = widened([first, last], Math.min(2 * sorted.length, 40));
  const up = widened(range, 25);

  function paint(chart) {
    const { ctx: pen, bbox } = chart;
    const ratio = devicePixelRatio;
    const room = Math.min(1, bbox.width / ratio / sorted.length / 18);
    const y = (value) => chart.valToPos(Math.max(up[0], Math.min(up[1], value)), "y", true);
    pen.save();
    for (const [span, name] of Object.entries(SPANS)) {
      Object.assign(pen, { fillStyle: colour(name), strokeStyle: colour(name), lineWidth: 1.25 * ratio });
      for (const { at, [span]: measured } of sorted) {
        const x = chart.valToPos(at, "x", true) + ASIDE[span] * ratio * room;
        const half = Math.max(0.5, 1.5 * room) * ratio;
        // A single trial's interval is the longest, and says the least.
        pen.globalAlpha = measured.weight < 3 ? 0.2 : 0.5;
        if (measured.low !== null) pen.fillRect(x - half, y(measured.high), 2 * half, y(measured.low) - y(measured.high));
        pen.globalAlpha = 1;
        pen.beginPath();
        pen.arc(x, y(measured.mean), Math.max(2, (measured.isOld ? 3.25 : 4) * room) * ratio, 0, 2 * Math.PI);
        if (measured.isOld) pen.stroke();
        else pen.fill();
      }
    }
    pen.restore();
  }

  return plot("intervals", { "aria-label": `${measure} against ${parameter}. The table below has the figures.` }, {
    scales: { x: { range: across }, y: { range: up } },
    cursor: { points: { show: false } },
    axes: [{ label: parameter, labelSize: 18 }],
    series: [{}, { stroke: ink("unknown"), paths: () => null, points: { show: false } }],
    hooks: { draw: [paint], setCursor: [({ cursor }) => onpoint(sorted[cursor.idx])] },
  }, [sorted.map(({ at }) => at), sorted.map(({ ever }) => ever.mean)]).element;
}
