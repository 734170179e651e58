// Each session's score, or another of its numbers, in the order they began, with a moving mean.

import { fill, h } from "../dom.js";
import { fixed, moment, number, timeLabel } from "../format.js";
import { kindOf, legend } from "../parts/outcome.js";
import { PASS_MARK } from "../rules.js";
import { go } from "../route.js";
import { ink, padded, plot, wholeSteps } from "./plot.js";

const ADVICE = "Click a session to replay it.";

function movingMeans(scores, width) {
  let sum = 0;
  return scores.map((score, i) => {
    sum += score - (scores[i - width] ?? 0);
    return sum / Math.min(i + 1, width);
  });
}

/** `linkTo` gives the address of a session. */
export function outcomeChart(outcomes, linkTo) {
  const isScore = outcomes.path === "outcome_score";
  const write = isScore ? fixed : number;
  const scored = [...outcomes.scores.keys()].filter((i) => outcomes.scores[i] !== null);
  const [ids, started, scores] = ["ids", "started", "scores"].map((key) => scored.map((i) => outcomes[key][i]));
  const count = scores.length;
  const width = Math.max(3, Math.round(count / 12));
  const means = movingMeans(scores, width);
  const label = timeLabel(started[0], started.at(-1));
  const readout = h("span.hint", { "aria-live": "polite" }, ADVICE);
  const ring = h("i.ring", { hidden: true });
  let place = null;

  const pixels = (i) => [chart.valToPos(i, "x"), chart.valToPos(scores[i], "y")];

  /** By both coordinates: a lone low dot is one pixel wide among a thousand high ones. */
  function nearest({ clientX, clientY }) {
    const { left, top } = chart.over.getBoundingClientRect();
    const away = scores.map((_, i) => pixels(i)).map(([x, y]) => Math.hypot(left + x - clientX, top + y - clientY));
    return away.reduce((best, distance, i) => (distance < away[best] ? i : best), 0);
  }

  function choose(to) {
    place = to;
    ring.hidden = to === null;
    fill(readout, to === null ? ADVICE : `${moment(started[to])}: ${write(scores[to])}, mean ${write(means[to])}`);
    if (to !== null) ring.style.translate = pixels(to).map((pixel) => `${pixel}px`).join(" ");
  }

  function onkeydown(event) {
    if (event.key === "Enter" && place !== null) return go(linkTo(ids[place]));
    const step = event.shiftKey ? Math.ceil(count / 20) : 1;
    const to = { ArrowLeft: (place ?? count) - step, ArrowRight: (place ?? -1) + step, Home: 0, End: count - 1 }[event.key];
    if (to === undefined || event.altKey) return;
    event.preventDefault();
    choose(Math.max(0, Math.min(count - 1, to)));
  }

  const size = count > 2000 ? 3 : count > 200 ? 4.5 : 7;
  const dots = (kind) => ({
    paths: () => null,
    alpha: count > 200 ? 0.7 : 1,
    points: { show: true, size, width: 0, fill: ink(kind), stroke: ink(kind) },
  });
  const only = (kind) => scores.map((score) => ((isScore ? kindOf(score) : "success") === kind ? score : null));
  const { element, chart } = plot("outcomes", {
    tabindex: 0,
    "aria-label": "Outcome of each session. Arrow keys choose one, and Enter replays it.",
    onpointermove: (event) => choose(nearest(event)),
    onpointerleave: () => choose(null),
    onblur: () => choose(null),
    onclick: (event) => go(linkTo(ids[nearest(event)])),
    onkeydown,
  }, {
    scales: { x: { range: [-0.5, count - 0.5] }, y: { range: isScore ? [-0.05, 1.05] : (_, low, high) => padded(low, high) } },
    cursor: { show: false },
    padding: [8, 44, 0, 16],
    axes: [{ space: 150, incrs: wholeSteps, values: (_, marks) => marks.map((i) => (i in started ? label(started[i]) : "")) }],
    series: [{}, dots("success"), dots("failure"), { stroke: ink("text"), width: 1.75, points: { show: false } }],
  }, [
    [...scores.keys()],
    only("success"),
    only("failure"),
    // The mean of the first few swings too widely to say anything.
    means.map((mean, i) => (i < Math.floor(width / 3) ? null : mean)),
  ]);
  chart.over.append(ring);
  const key = [...(isScore ? [["success", `${PASS_MARK} or more`], ["failure", "less"]] : []), ["trend", `mean of the last ${width}`]];
  return [element, h("footer", legend(key), readout)];
}
