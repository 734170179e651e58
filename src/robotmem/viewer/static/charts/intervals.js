// Means against a number, each with its interval: all time beside the recent.

import { colour } from "./canvas.js";
import { ink, plot } from "./plot.js";

const SPANS = { ever: "unknown", lately: "success" };
const ASIDE = { ever: -4.5, lately: 4.5 };

/**
 * Each of `groups` has its place `at`, and for each span a mean with its `low` and `high`.
 * `onpoint` gets the group under the pointer, or nothing.
 */
export function intervalChart(groups, { range, names: [across, up], onpoint }) {
  const sorted = groups.toSorted((a, b) => a.at - b.at);
  const [first, last] = [sorted[0].at, sorted.at(-1).at];
  const margin = (last - first) / Math.min(2 * sorted.length, 40) || 1;

  function paint(chart) {
    const { ctx: pen, bbox } = chart;
    const ratio = devicePixelRatio;
    const room = Math.min(1, bbox.width / ratio / sorted.length / 18);
    const y = (value) => chart.valToPos(Math.max(range[0], Math.min(range[1], value)), "y", true);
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

  const pad = (range[1] - range[0]) / 25;
  return plot("intervals", { "aria-label": `${up} against ${across}. The table below has the figures.` }, {
    scales: { x: { range: [first - margin, last + margin] }, y: { range: [range[0] - pad, range[1] + pad] } },
    cursor: { points: { show: false } },
    axes: [{ label: across, labelSize: 18 }],
    series: [{}, { stroke: ink("unknown"), paths: () => null, points: { show: false } }],
    hooks: { draw: [paint], setCursor: [({ cursor }) => onpoint(sorted[cursor.idx])] },
  }, [sorted.map(({ at }) => at), sorted.map(({ ever }) => ever.mean)]).element;
}
