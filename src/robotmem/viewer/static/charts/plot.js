// A uPlot chart that fills its element and follows the theme.

import { h } from "../dom.js";
import uPlot from "../vendor/uplot/uPlot.esm.js";
import { colour } from "./canvas.js";

const FONT = `11px ${getComputedStyle(document.body).fontFamily}`;

/** A colour of the theme, for any stroke or fill. uPlot asks again at each painting. */
export const ink = (name) => () => colour(name);

/** For a series' `paths`: each value holds until the next, and with `extend` the last to the edge. */
export const stepped = (extend) => uPlot.paths.stepped({ align: 1, extend });

/** uPlot's own labels stop at three decimals. */
const labels = (chart, marks) => marks.map((mark) => {
  const [value, size] = [Number(mark.toPrecision(14)), Math.abs(mark)];
  return size >= 1e9 || (size && size < 1e-5) ? value.toExponential() : `${value}`;
});

const widthOfLabels = (least = 0) => (chart, shown) =>
  Math.max(least, 14 + 6.5 * Math.max(2, ...(shown ?? []).map((label) => `${label}`.length)));

/** Bounds with a margin. They stay apart by enough that a float can tell one tick from the next. */
export function padded(low, high) {
  if (low === null) return [0, 1];
  const size = Math.max(Math.abs(low), Math.abs(high));
  const margin = low === high ? size / 10 || 1 : Math.max(high / 20 - low / 20, size * 1e-12);
  return [low - margin, high + margin];
}

const axis = (own) => ({
  font: FONT,
  labelFont: FONT,
  stroke: ink("faint"),
  grid: { stroke: ink("grid"), width: 1 },
  ticks: { show: false },
  ...own,
});

/**
 * `options` and `data` are uPlot's. The element is `div.plot.NAME`, whose height is for a style to set.
 * Unless `options` says otherwise, x is a plain number, there is no legend, and dragging does nothing.
 * The y axis may have a `least` width.
 */
export function plot(name, attributes, { axes: [x, y] = [], ...options }, data) {
  const element = h(`div.plot.${name}`, { role: "img", ...attributes, style: { contain: "size" } });
  const chart = new uPlot(uPlot.assign({
    width: 600,
    height: 200,
    padding: [8, 14, 0, 0],
    scales: { x: { time: false } },
    legend: { show: false },
    cursor: { y: false, drag: { x: false, setScale: false } },
    axes: [
      axis({ size: 24, space: 80, ...(!options.scales?.x?.time && { values: labels }), ...x }),
      axis({ size: widthOfLabels(y?.least), space: 32, values: labels, ...y }),
    ],
  }, options), data, element);
  let wasInPage = false;
  new ResizeObserver(() => {
    const { clientWidth: width, clientHeight: height } = element;
    if (width && height) chart.setSize({ width, height });
    // A view may wait for more before it puts its charts into the page.
    else if (wasInPage && !element.isConnected) chart.destroy();
    wasInPage ||= element.isConnected;
  }).observe(element);
  chart.ctx.canvas.addEventListener("repaint", () => chart.redraw(false));
  return { element, chart };
}

/** For an axis of counts or places, as its `incrs`. */
export const wholeSteps = [1, 10, 100, 1e3, 1e4, 1e5, 1e6].flatMap((power) => [power, 2 * power, 5 * power]);
