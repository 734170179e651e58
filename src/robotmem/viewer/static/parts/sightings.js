// When a memory was seen, and how those episodes went.

import { countsChart } from "../charts/counts.js";
import { h } from "../dom.js";
import { counted, fixed, moment, whole } from "../format.js";
import { changed } from "../route.js";
import { PASS_MARK } from "../rules.js";
import { sessionLink } from "./card.js";
import { kindOf, legend } from "./outcome.js";

const FIRST_LISTED = 5;
const KINDS = {
  success: `in episodes that scored ${PASS_MARK} or more`,
  failure: "in episodes that scored less",
  unknown: "without a score",
  former: "with a former value",
};

const kind = ([, , score, isCurrent]) => (!isCurrent ? "former" : score === null ? "unknown" : kindOf(score));

/** Each sighting is its time, its session's id and score, and whether it had the current value. */
export function sightingsPanel(sightings, params) {
  const listed = sightings.slice(-(Number(params.get("sightings")) || FIRST_LISTED)).reverse();
  const earlier = sightings.length - listed.length;
  const kinds = Object.keys(KINDS)
    .map((name) => [name, sightings.filter((seen) => kind(seen) === name).map(([at]) => at)])
    .filter(([, times]) => times.length);
  return h("section.panel.sightings",
    h("header", h("h2", "Sightings"),
      kinds.some(([name]) => name !== "unknown") && legend(kinds.map(([name, times]) => [name, `${whole(times.length)} ${KINDS[name]}`]))),
    countsChart(kinds, `${counted(sightings.length, "sighting")} over time`),
    h("ol", listed.map((seen) => {
      const [at, session, score, isCurrent] = seen;
      return h("li", h("i", { class: kind(seen) }), h("time", moment(at)),
        session && sessionLink(session, score === null ? "episode" : `episode, scored ${fixed(score)}`),
        !isCurrent && h("span.hint", "a former value"));
    })),
    earlier > 0 && h("footer", h("span.hint", `and ${whole(earlier)} earlier`),
      h("a", { id: "more-sightings", href: changed({ sightings: 5 * listed.length }) }, "Show more")));
}
