// A uPlot chart that fills its element and follows the theme.

import { h } from "../dom.js";
import uPlot from "../vendor/uplot/uPlot.esm.js";
import { colour } from "./canvas.js";

const FONT = `11px ${getComputedStyle(document.body).fontFamily}`;

/** A colour of the theme, for any stroke or fill. uPlot asks again at each painting. */
export const ink = (name) => () => colour(name);

/** uPlot's own labels stop at three decimals. */
const labels = (chart, marks) => marks.map((mark) => {
  const [value, size] = [Number(mark.toPrecision(14)), Math.abs(mark)];
  return size >= 1e9 || (size && size < 1e-5) ? value.toExponential() : `${value}`;
});

const widthOfLabels = (chart, shown) => 14 + 6.5 * Math.max(2, ...(shown ?? []).map((label) => `${label}`.length));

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
      axis({ size: widthOfLabels, space: 32, values: labels, ...y }),
    ],
  }, options), data, element);
  new ResizeObserver(() => {
    const { clientWidth: width, clientHeight: height } = element;
    if (width && height) chart.setSize({ width, height });
    else if (!element.isConnected) chart.destroy();
  }).observe(element);
  chart.ctx.canvas.addEventListener("repaint", () => chart.redraw(false));
  return { element, chart };
}
