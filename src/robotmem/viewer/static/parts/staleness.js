// Says when the store has changed since the view was drawn. The view itself holds still.

import { read } from "../api.js";
import { fill, h } from "../dom.js";
import { reload } from "../route.js";

const EVERY_MS = 2000;

const banner = document.getElementById("stale");
let drawnAt = null;
let timer;

async function check() {
  clearTimeout(timer);
  const since = drawnAt;
  if (!since || document.hidden) return;
  const answer = await read("changed", { since }).catch((error) => error);
  if (since !== drawnAt) return;
  const text = answer === true ? "The store has changed since this page was drawn."
    : answer && `This page may be out of date. ${answer.message}`;
  if (text !== banner.firstChild?.textContent) {
    fill(banner, text && [h("span", text), h("button", { onclick: reload }, "Refresh")]);
  }
  clearTimeout(timer);
  if (answer !== true) timer = setTimeout(check, EVERY_MS);
}

/** `mark` is from before the view read anything, or null while there is no view to doubt. */
export function watch(mark) {
  drawnAt = mark;
  fill(banner);
  clearTimeout(timer);
  timer = setTimeout(check, EVERY_MS);
}

document.addEventListener("visibilitychange", check);
addEventListener("focus", check);
