// One array of a perception, as curves or as images.

import { fill, h } from "../dom.js";
import { curveChart } from "./curves.js";
import { imageSheet } from "./images.js";

export function arrayFigure({ path, summary, curves, images, prefers_image, file }) {
  const body = h("div");
  const hasBoth = Boolean(curves && images);
  const toggle = hasBoth && h("button", { onclick: () => show(!showsImage) });
  let showsImage;
  function show(asImage) {
    showsImage = asImage;
    fill(body, asImage ? imageSheet(images, path) : curveChart(curves, path));
    if (toggle) fill(toggle, asImage ? "Show as curves" : "Show as image");
  }
  if (file) fill(body, h("img.picture", { src: file, alt: path }));
  else show(hasBoth ? prefers_image : !curves);
  return h("figure.panel",
    h("header", h("h2", path), h("span.hint", summary), h("div.actions.small", toggle)),
    body);
}
