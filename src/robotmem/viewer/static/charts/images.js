// An image, a heat map, or frames from a sequence of either.

import { bytesOf } from "../api.js";
import { fill, h } from "../dom.js";
import { apart, counted, significant, whole } from "../format.js";
import { pick } from "../parts/choices.js";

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
const PROBED_DIGITS = 6;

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

/**
 * Writes into `readout` the value of a heat map under the pointer.
 * `valuesOf` asks for the frame's values, which are sent only when someone points.
 */
export function probe(canvas, { width, height, size }, valuesOf, readout) {
  let [values, place] = [null, null];
  async function tell(x, y) {
    const own = (place = [Math.max(0, Math.min(width - 1, Math.floor(x))), Math.max(0, Math.min(height - 1, Math.floor(y)))]);
    values ??= valuesOf().then((text) => new Float64Array(bytesOf(text).buffer));
    const value = await values.then((all) => all[own[1] * width + own[0]], () => void (values = null));
    if (place !== own || value === undefined) return;
    const [column, row] = [width, height].map((shown, axis) => {
      const step = Math.ceil(size[axis] / shown);
      return step > 1 ? `near ${whole(own[axis] * step)}` : whole(own[axis]);
    });
    const text = Number.isNaN(value) ? "no value" : Number.isInteger(value) ? `${value}` : significant(value, PROBED_DIGITS);
    fill(readout, h("b", text), ` at row ${row}, column ${column}`);
  }
  for (const type of ["pointermove", "pointerdown"]) {
    canvas.addEventListener(type, ({ offsetX, offsetY }) =>
      tell((offsetX / canvas.clientWidth) * width, (offsetY / canvas.clientHeight) * height));
  }
  canvas.addEventListener("pointerleave", ({ pointerType }) => {
    if (pointerType !== "mouse") return;
    place = null;
    fill(readout);
  });
  canvas.classList.add("probed");
}

/** The scale of the colours, and what it or the thinning leaves out. */
export function imageNotes({ is_colour, scale, range, missing, size, width, height, count, frames }) {
  const background = is_colour ? "linear-gradient(to right, black, white)"
    : `linear-gradient(to right, ${RAMP.map((stop) => `rgb(${stop})`).join()})`;
  const hasValues = range && range[0] !== null;
  const write = hasValues && apart([...scale, ...range]);
  return [
    hasValues && h("span.ramp", h("i", { style: { background } }), scale.map((value) => h("span", write(value)))),
    h("span.hint",
      range && !hasValues && "Every value is missing. ",
      hasValues && (range[0] !== scale[0] || range[1] !== scale.at(-1)) && `Values run from ${write(range[0])} to ${write(range[1])}. `,
      hasValues && missing > 0 && `${counted(missing, "value is", "values are")} missing, and left clear. `,
      frames.length < count && `${frames.length} of ${whole(count)} frames. `,
      count === 1 && (width < size[0] || height < size[1]) && `Shrunk to ${width} × ${height}.`),
  ];
}

/** What the address says of an image's scale. */
export const SCALE = ["is_linear", "low", "high"];

/** The controls of a scale. `choose` gets those of `SCALE` that change. */
export function scalePicks({ is_colour }, choices, choose) {
  const isLinear = choices.get("is_linear");
  const end = (name, label) => h("input.end", {
    type: "number", step: "any", value: choices.get(name), placeholder: label.toLowerCase(), "aria-label": `${label} of the scale`,
    onchange: ({ target }) => choose({ [name]: target.value }),
  });
  return [
    isLinear && [end("low", "Lowest"), end("high", "Highest")],
    pick("Scale", [["", is_colour ? "As a photo" : "Stretched scale"], ["true", "Linear scale"]], isLinear ?? "",
      (is_linear) => choose({ is_linear, low: null, high: null })),
  ];
}

/** `again` asks for the same images with their values. */
export function imageSheet(images, path, again) {
  const { count, frames } = images;
  const readout = h("span.hint.probe");
  let asked;
  const canvases = frames.map(({ pixels, number }, i) => {
    const canvas = picture(images, pixels, count === 1 ? `Image of ${path}` : `Frame ${number} of ${path}`);
    if (!images.is_colour) probe(canvas, images, async () => (await (asked ??= again())).frames[i].values, readout);
    return canvas;
  });
  return [
    count === 1 ? canvases : h("ol.frames", canvases.map((canvas, i) => h("li", canvas, whole(frames[i].number)))),
    h("footer", imageNotes(images), readout),
  ];
}
