// Signals over time. A thinned one is drawn from each run's lowest to its highest value.

import { fill, h } from "../dom.js";
import { number, whole, within } from "../format.js";
import { pickNumber } from "../parts/choices.js";
import { extent } from "./axes.js";
import { colour } from "./canvas.js";
import { ink, padded, plot, stepped } from "./plot.js";

const INKS = 8;
// Beyond eight curves, the line tells them apart too, unless it is a band.
const STROKES = [["solid", []], ["dashed", [6, 3]], ["dotted", [1.5, 2.5]], ["double", [10, 3, 2, 3]]];
const MOST_DOTTED = 40;
const WHOLE_STEPS = Array.from({ length: 10 }, (_, power) => [1, 2, 5].map((n) => n * 10 ** power)).flat();

export const inkOf = (channel) => `series-${channel % INKS}`;
const strokeOf = (channel, stride) => STROKES[stride > 1 ? 0 : Math.floor(channel / INKS) % STROKES.length];

/** The lowest and highest value of the curves that are not hidden. */
export const spanOf = ({ series, first }, hidden) => extent(
  series.filter((_, channel) => !hidden.has(first + channel)).flatMap(({ low, high = [] }) => [...low, ...high]));

function shadeGaps(chart, { starts, ends, series }) {
  const { ctx, bbox } = chart;
  const runs = new Set(series.flatMap((one, channel) => (chart.series[channel + 1].show ? one.gaps : [])));
  const half = Math.max(devicePixelRatio, bbox.width / Math.max(1, starts.length - 1) / 2);
  ctx.save();
  ctx.fillStyle = colour("gap");
  for (const run of runs) {
    const from = Math.max(bbox.left, chart.valToPos(starts[run], "x", true) - half);
    const to = Math.min(bbox.left + bbox.width, chart.valToPos(ends[run], "x", true) + half);
    if (from < to) ctx.fillRect(Math.floor(from), bbox.top, Math.ceil(to - from) + 1, bbox.height);
  }
  ctx.restore();
}

function shadeAbove(chart, level) {
  const { ctx, bbox } = chart;
  ctx.save();
  ctx.fillStyle = colour("warm-wash");
  ctx.fillRect(bbox.left, bbox.top, bbox.width, chart.valToPos(level, "y", true) - bbox.top);
  ctx.restore();
}

/**
 * `hidden` is a set of columns. `across` and `upward` are the bounds of the axes, by default those of
 * the data. With `isStamped`, time is in seconds. What lies above `alarm` is shaded. `mark` and `select` take times.
 */
export function curveChart(curves, label, { hidden, across, upward, isStamped = false, alarm }) {
  const { starts, ends, stride, first, series } = curves;
  const hasSteps = series.some((one) => one.is_stepped);
  const woven = (...lists) => (stride > 1 ? starts.flatMap((_, run) => lists.map((list) => list[run])) : lists[0]);
  const data = hasSteps
    ? [woven(starts, ends, ends, ends), ...series.map(({ opening, low, high, closing }) =>
      (opening ? woven(opening, low, high, closing) : woven(low, high, high, high)))]
    : [woven(starts, ends), ...series.map(({ low, high }) => woven(low, high))];
  // uPlot's own bounds leave out a value that is held from before the left edge.
  const held = (drawn) => data.filter((_, i) => i && drawn.series[i].show && series[i - 1].is_stepped).flat();
  const bounds = (drawn, ...own) => upward ?? (hasSteps ? extent([...own, ...held(drawn)]) : own);
  const [from, to] = across ?? [starts[0], ends.at(-1)];
  const isLone = (values, i) => values[i] !== null && (values[i - 1] ?? null) === null && (values[i + 1] ?? null) === null;
  const { element, chart } = plot("curves", { "aria-label": `Curves of ${label}`, class: series.length > INKS && "many" }, {
    scales: { x: { range: from < to ? [from, to] : [from - 1, to + 1] }, y: { range: (drawn, low, high) => padded(...bounds(drawn, low, high)) } },
    axes: [
      isStamped ? { values: (_, marks) => marks.map((mark) => `${Number(mark.toPrecision(12))} s`) } : { incrs: WHOLE_STEPS, space: 55 },
      // Curves that stand below each other share their times.
      across ? { least: 52 } : {},
    ],
    cursor: { show: false },
    focus: { alpha: 0.15 },
    series: [{}, ...series.map(({ is_stepped: isStepped }, channel) => ({
      show: !hidden.has(first + channel),
      stroke: ink(inkOf(channel)),
      pxAlign: false,
      // As in the readout, a message holds until the next, and a step has its own row or none.
      ...(isStepped && { paths: stepped(isStamped) }),
      width: stride > 1 || series.length > INKS ? 1.2 : 1.6,
      dash: strokeOf(channel, stride)[1].map((length) => length * devicePixelRatio),
      points: {
        show: starts.length * series.length <= MOST_DOTTED,
        size: 4,
        fill: ink(inkOf(channel)),
        filter: (_, i, all) => (all ? null : [...data[i].keys()].filter((place) => isLone(data[i], place))),
      },
    }))],
    hooks: { drawClear: [(drawn) => shadeGaps(drawn, curves), (drawn) => alarm !== undefined && shadeAbove(drawn, alarm)] },
  }, data);

  const [band, head] = [h("i.band", { hidden: true }), h("i.head", { hidden: true })];
  chart.over.append(band, head);
  const share = (at) => (from < to ? Math.max(0, Math.min(1, (at - from) / (to - from))) : 0.5);
  return {
    element,
    chart,
    timeAt: (event) => {
      const { left, width } = chart.over.getBoundingClientRect();
      return from + Math.max(0, Math.min(1, (event.clientX - left) / width)) * (to - from);
    },
    mark(at) {
      head.hidden = at === null || at < from || at > to;
      head.style.left = `${100 * share(at)}%`;
    },
    select(stretch) {
      band.hidden = !stretch || stretch[1] < from || stretch[0] > to;
      const [left, right] = (stretch ?? [0, 0]).map(share);
      Object.assign(band.style, { left: `${100 * left}%`, right: `${100 - 100 * right}%` });
    },
  };
}

/** The columns that the address hides. */
export const hiddenIn = (choices) => new Set((choices.get("hide") ?? "").split("-").filter(Boolean).map(Number));

/** Each curve's name, which hides or shows it. `write` takes a text for each, or nothing for its span. */
export function curveLegend({ series, first, stride }, { chart }, choices, onchange = () => {}) {
  const values = series.map(() => h("span"));
  const keys = series.map(({ name }, channel) => h("button", {
    title: name,
    onclick: () => hide([channel], !hiddenIn(choices).has(first + channel)),
    onpointerenter: ({ pointerType }) =>
      pointerType === "mouse" && chart.series[channel + 1].show && chart.setSeries(channel + 1, { focus: true }),
    onpointerleave: () => chart.setSeries(null, { focus: true }),
    "aria-pressed": `${chart.series[channel + 1].show}`,
  },
  h("i", { style: { borderTopColor: `var(--${inkOf(channel)})`, borderTopStyle: strokeOf(channel, stride)[0] } }),
  name && h("b", name), values[channel]));

  function hide(channels, isHidden) {
    const hidden = hiddenIn(choices);
    chart.setSeries(null, { focus: true });
    for (const channel of channels) {
      hidden[isHidden ? "add" : "delete"](first + channel);
      keys[channel].ariaPressed = !isHidden;
      chart.setSeries(channel + 1, { show: !isHidden });
    }
    choices.set({ hide: [...hidden].join("-") });
    onchange();
  }
  const all = (text, isHidden) => h("button.all", { onclick: () => hide([...series.keys()], isHidden), title: `Show ${text.toLowerCase()} of these curves` }, text);
  const longest = Math.max(...series.map(({ name }) => name.length));
  const element = h("ul.legend.channels", keys.map((key) => h("li", key)),
    series.length > 3 && h("li", all("All", false), all("None", true)));
  element.style.setProperty("--name", `${Math.min(longest, 40)}ch`);
  return { element, write: (texts) => values.forEach((value, channel) => value.textContent !== texts[channel] && fill(value, texts[channel])) };
}

/** One value, or the span of several, with the digits that show how far it is from those `near` it. */
export function spanText(values, near = []) {
  if (values.every((value) => value === null)) return "no value";
  const [low, high] = extent(values);
  const distances = [high - low, ...near.map((other) => Math.abs((other ?? low) - low))].filter((each) => each > 0);
  const write = (value) =>
    [number(value), within(value, Math.min(...distances))].sort((a, b) => b.length - a.length)[0];
  return low === high ? write(low) : `${write(low)} to ${write(high)}`;
}

/** What the chart does to the data, and what it leaves out. */
export const curveNotes = ({ stride, series, base, first, width }) => [
  series.length < width && `Columns ${whole(first)} to ${whole(first + series.length - 1)} of ${whole(width)}. `,
  stride > 1 && `Lowest and highest of every ${whole(stride)} samples. `,
  base && `Add ${base} to what the chart shows. `,
  series.some((one) => one.gaps.length) && "Shaded where values are missing.",
];

/** Chooses among curves that are too many for one chart. `onchoose` gets the first column. */
export const columnPick = ({ width, most, first }, onchoose) => pickNumber("Columns", width, first,
  (from) => `Columns ${whole(from)} to ${whole(Math.min(width, from + most) - 1)}`, onchoose, most);
