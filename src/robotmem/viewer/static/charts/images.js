// An image, a heat map, or frames from a sequence of either.

import { bytesOf } from "../api.js";
import { h } from "../dom.js";
import { number, whole } from "../format.js";

// Dark to light, so that it also reads without colour.
const RAMP = [[38, 20, 84], [52, 88, 146], [30, 150, 140], [110, 204, 90], [252, 232, 60]];

/** Level 0 is a missing value, and stays clear. */
const HEAT = Array.from({ length: 256 }, (_, level) => {
  if (!level) return [0, 0, 0, 0];
  const along = ((level - 1) / 254) * (RAMP.length - 1);
  const stop = Math.min(Math.floor(along), RAMP.length - 2);
  return [...RAMP[stop].map((from, i) => from + (RAMP[stop + 1][i] - from) * (along - stop)), 255];
});

function picture({ width, height, aspect, is_colour }, pixels, label) {
  const bytes = bytesOf(pixels);
  const image = new ImageData(width, height);
  if (is_colour) image.data.set(bytes);
  else bytes.forEach((level, i) => image.data.set(HEAT[level], 4 * i));
  // A table of 10,000 rows and 6 columns would otherwise be a hair.
  const shape = Math.min(6, Math.max(0.5, aspect));
  const style = { aspectRatio: shape, maxWidth: `${340 * shape}px` };
  const canvas = h("canvas.picture", { width, height, style, role: "img", "aria-label": label });
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

export function imageSheet(images, path) {
  const { count, frames, range: [low, high] } = images;
  const background = `linear-gradient(to right, ${RAMP.map((stop) => `rgb(${stop})`).join()})`;
  return [
    count === 1
      ? picture(images, frames[0].pixels, `Image of ${path}`)
      : h("ol.frames", frames.map((frame) =>
        h("li", picture(images, frame.pixels, `Frame ${frame.number} of ${path}`), whole(frame.number)))),
    h("footer",
      low === null ? h("span.hint", "Every value is missing.")
        : !images.is_colour && h("span.ramp", number(low), h("i", { style: { background } }), number(high)),
      frames.length < count && h("span.hint", `${frames.length} of ${whole(count)} frames`)),
  ];
}
