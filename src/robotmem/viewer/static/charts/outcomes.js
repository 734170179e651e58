// Each session's score in the order they began, with a moving mean.

import { fill, h } from "../dom.js";
import { fixed, moment } from "../format.js";
import { kindOf, legend } from "../parts/outcome.js";
import { go, link } from "../route.js";
import { grid, scale, ticks } from "./axes.js";
import { colour, disc, line, surface } from "./canvas.js";
import { followCursor } from "./cursor.js";

const ADVICE = "Click a session to replay it.";

function movingMeans(scores, width) {
  let sum = 0;
  return scores.map((score, i) => {
    sum += score - (scores[i - width] ?? 0);
    return sum / Math.min(i + 1, width);
  });
}

function timeLabel(first, last) {
  const hours = (new Date(last) - new Date(first)) / 3.6e6;
  const day = { month: "short", day: "numeric" };
  const parts = hours > 24 * 300 ? { dateStyle: "medium" }
    : hours > 24 * 8 ? day
    : hours > 6 ? { ...day, hour: "numeric", minute: "2-digit" }
    : { timeStyle: "medium" };
  const format = new Intl.DateTimeFormat(undefined, parts);
  return (iso) => format.format(new Date(iso));
}

export function outcomeChart(outcomes) {
  const scored = [...outcomes.scores.keys()].filter((i) => outcomes.scores[i] !== null);
  const [ids, started, scores] = ["ids", "started", "scores"].map((key) => scored.map((i) => outcomes[key][i]));
  const count = scores.length;
  const width = Math.max(3, Math.round(count / 12));
  const means = movingMeans(scores, width);
  const label = timeLabel(started[0], started.at(-1));
  const readout = h("span.hint", { "aria-live": "polite" }, ADVICE);
  let x;
  let place = null;

  const open = () => place !== null && go(link("session", { id: ids[place] }));
  const attributes = {
    "aria-label": "Outcome of each session. Arrow keys choose one, and Enter replays it.",
    onclick: open,
    onkeydown: (event) => event.key === "Enter" && open(),
  };
  const { element, repaint } = surface("outcomes", attributes, (pen, wide, high) => {
    x = scale(-0.5, count - 0.5, 34, wide - 8);
    const y = scale(-0.05, 1.05, high - 22, 2);
    grid(pen, x, y, ticks(x, 170, 1).map(([i]) => [i, label(started[i])]), ticks(y, 45));
    const inks = { success: colour("success"), failure: colour("failure") };
    const radius = count > 2000 ? 1.3 : count > 200 ? 2.2 : 3.5;
    pen.globalAlpha = count > 200 ? 0.45 : 0.85;
    scores.forEach((score, i) => disc(pen, x(i), y(score), radius, inks[kindOf(score)]));
    pen.globalAlpha = 1;
    // The mean of the first few swings too widely to say anything.
    const settled = means.map((mean, i) => [x(i), y(mean)]).slice(Math.floor(width / 3));
    line(pen, settled, colour("text"), 1.75);
    if (place === null) return;
    line(pen, [[x(place), y.from], [x(place), y.to]], colour("faint"));
    disc(pen, x(place), y(scores[place]), 5, inks[kindOf(scores[place])]);
  });
  followCursor(element, count, (pixel) => x.back(pixel), (to) => {
    place = to;
    fill(readout, to === null ? ADVICE
      : `${moment(started[to])}: ${fixed(scores[to])}, mean ${fixed(means[to])}`);
    repaint();
  });
  const key = [["success", "0.5 or more"], ["failure", "less"], ["trend", `mean of the last ${width}`]];
  return [element, h("footer", legend(key), readout)];
}
