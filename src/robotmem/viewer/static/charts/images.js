// An image, a heat map, or frames from a sequence of either.

import { bytesOf } from "../api.js";
import { h } from "../dom.js";
import { apart, counted, whole } from "../format.js";

// Dark to light, so that it also reads without colour.
const RAMP = [[38, 20, 84], [52, 88, 146], [30, 150, 140], [110, 204, 90], [252, 232, 60]];

/** The four bytes of each level as one number. Level 0 is a missing value, and stays clear. */
const HEAT = new Uint32Array(Uint8ClampedArray.from(Array.from({ length: 256 }, (_, level) => {
  if (!level) return [0, 0, 0, 0];
  const along = ((level - 1) / 254) * (RAMP.length - 1);
  const stop = Math.min(Math.floor(along), RAMP.length - 2);
  return [...RAMP[stop].map((from, i) => from + (RAMP[stop + 1][i] - from) * (along - stop)), 255];
}).flat()).buffer);

// A larger image is smoothed, or a line of one pixel could fall between those of the screen.
const LARGEST_BLOCKY = 256;

export function picture({ width, height, size, is_colour }, pixels, label, tall = 340) {
  const bytes = bytesOf(pixels);
  const image = new ImageData(width, height);
  if (is_colour) image.data.set(bytes);
  else {
    const words = new Uint32Array(image.data.buffer);
    for (let i = 0; i < bytes.length; i++) words[i] = HEAT[bytes[i]];
  }
  // A table of 10,000 rows and 6 columns would otherwise be a hair.
  const shape = Math.min(6, Math.max(0.5, size[0] / size[1]));
  const style = {
    aspectRatio: shape,
    maxWidth: `${Math.max(tall, Math.min(height, 480)) * shape}px`,
    imageRendering: Math.max(width, height) > LARGEST_BLOCKY && Math.min(width, height) > 64 ? "auto" : null,
  };
  const canvas = h("canvas.picture", { width, height, style, role: "img", "aria-label": label });
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

/** The scale of the colours, and what it or the thinning leaves out. */
export function imageNotes({ is_colour, scale, range, beyond, missing, size, width, height, count, frames }) {
  const background = is_colour ? "linear-gradient(to right, black, white)"
    : `linear-gradient(to right, ${RAMP.map((stop) => `rgb(${stop})`).join()})`;
  const hasValues = range && range[0] !== null;
  const write = hasValues && apart([...scale, ...range]);
  return [
    hasValues && h("span.ramp", write(scale[0]), h("i", { style: { background } }), write(scale[1])),
    h("span.hint",
      range && !hasValues && "Every value is missing. ",
      hasValues && (beyond > 0 || is_colour) && `Values run from ${write(range[0])} to ${write(range[1])}`,
      hasValues && (beyond > 0 ? `, with ${whole(beyond)} beyond the scale. ` : is_colour && ". "),
      hasValues && missing > 0 && `${counted(missing, "value is", "values are")} missing, and left clear. `,
      frames.length < count && `${frames.length} of ${whole(count)} frames. `,
      count === 1 && (width < size[0] || height < size[1]) && `Shrunk to ${width} × ${height}.`),
  ];
}

/** The options for `pick` between the usual scale and one for all values. */
export const SCALES = [["", "Usual values"], ["true", "All values"]];

export function imageSheet(images, path) {
  const { count, frames } = images;
  return [
    count === 1
      ? picture(images, frames[0].pixels, `Image of ${path}`)
      : h("ol.frames", frames.map((frame) =>
        h("li", picture(images, frame.pixels, `Frame ${frame.number} of ${path}`), whole(frame.number)))),
    h("footer", imageNotes(images)),
  ];
}
