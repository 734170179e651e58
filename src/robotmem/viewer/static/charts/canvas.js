// A canvas that is sharp on any screen, and is painted again when its size or the theme changes.

import { h } from "../dom.js";

const TURN = 2 * Math.PI;

function repaintAll() {
  for (const canvas of document.querySelectorAll("canvas")) canvas.dispatchEvent(new Event("repaint"));
}
addEventListener("themechange", repaintAll);
const darkness = matchMedia("(prefers-color-scheme: dark)");
// Reading `matches` of a list may keep it from sending its event, so this is another.
matchMedia(darkness.media).addEventListener("change", repaintAll);

const colours = new Map();

/** A colour of the theme, as "rgb(r, g, b)". */
export function colour(name) {
  const key = [name, document.documentElement.dataset.theme, darkness.matches].join();
  if (!colours.has(key)) {
    const probe = document.body.appendChild(h("i", { style: { color: `var(--${name})` } }));
    colours.set(key, getComputedStyle(probe).color);
    probe.remove();
  }
  return colours.get(key);
}

/** `paint(pen, width, height)` works in CSS pixels. `repaint` asks for it at the next frame. */
export function surface(name, attributes, paint) {
  const element = h(`canvas.${name}`, { role: "img", ...attributes });
  let isWaiting = false;
  function paintNow() {
    isWaiting = false;
    const { clientWidth: width, clientHeight: height } = element;
    if (!width || !height) return;
    element.width = Math.round(width * devicePixelRatio);
    element.height = Math.round(height * devicePixelRatio);
    const pen = element.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = `11px ${getComputedStyle(element).fontFamily}`;
    pen.lineJoin = "round";
    paint(pen, width, height);
  }
  function repaint() {
    if (!isWaiting) requestAnimationFrame(paintNow);
    isWaiting = true;
  }
  new ResizeObserver(paintNow).observe(element);
  element.addEventListener("repaint", repaint);
  return { element, repaint };
}

export function disc(pen, x, y, radius, fill) {
  pen.beginPath();
  pen.arc(x, y, radius, 0, TURN);
  pen.fillStyle = fill;
  pen.fill();
}

export function line(pen, points, stroke, width = 1) {
  pen.beginPath();
  for (const [x, y] of points) pen.lineTo(x, y);
  pen.strokeStyle = stroke;
  pen.lineWidth = width;
  pen.stroke();
}

