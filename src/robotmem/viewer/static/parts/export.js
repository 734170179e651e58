// The command that exports the episodes of a list, as they were marked and trimmed.

import { read } from "../api.js";
import { fill, h } from "../dom.js";
import { choicesOf, pick, redrawing } from "./choices.js";
import { toast } from "./states.js";

const KEPT = [["unfailed", "All but the failures"], ["successes", "Only the successes"]];
const FORMATS = [["lerobot", "LeRobot"], ["minari", "Minari"]];
const COLUMNS = { action: "Action", "observation.state": "State", "observation.images.camera": "Camera" };
const USUAL_FPS = 30;

/** `narrowing` is that of the list. A bag has no steps, so its `series` must be told to be actions or states. */
export function exportPanel(narrowing, { series, cameras, isStamped }, isPostgres) {
  const choices = choicesOf("export");
  const chosen = (name, options) => choices.get(name) ?? options[0]?.[0];
  const paths = (label) => [["", "choose…"], ...(label === "Camera" ? cameras : series).map((path) => [path, path])];
  const body = h("div");
  const load = redrawing(body, async () => {
    const columns = Object.keys(COLUMNS).filter(choices.get).map((name) => [name, `$data.${choices.get(name)}`]);
    if (isStamped && !choices.get("action")) return void fill(body, h("p.hint", "Choose which series is the action, and which is the state."));
    const resampling = isStamped && { columns: JSON.stringify(Object.fromEntries(columns)), fps: choices.get("fps") ?? USUAL_FPS };
    const command = await read("command", { ...narrowing, ...resampling, keep: chosen("keep", KEPT), format: chosen("format", FORMATS) });
    const code = h("code.command", { tabindex: 0, "aria-label": "Export command" }, command);
    const copy = () => navigator.clipboard.writeText(command).then(() => toast("Copied."), () => {
      getSelection().selectAllChildren(code);
      toast("The browser does not let the page copy. The command is selected.");
    });
    fill(body, h("div.copying", code, h("button.primary", { onclick: copy }, "Copy")),
      h("p.hint", "It writes the folder ", h("code", "reviewed"), ", with each episode cut to its trim.",
        isPostgres && [" The address has no password: if the server needs one, set ", h("code", "PGPASSWORD"), "."]));
  });
  const choose = (name) => (value) => {
    choices.set({ [name]: value });
    load();
  };
  const select = (name, label, options) => h("label", label, pick(label, options, chosen(name, options), choose(name)));
  const ontoggle = ({ target }) => {
    choices.set({ open: target.open ? 1 : null });
    if (target.open) load();
  };
  return h("details.panel.exporting", { open: Boolean(choices.get("open")), ontoggle },
    h("summary", "Export these episodes"),
    h("div.choices", select("keep", "Keep", KEPT), select("format", "Format", FORMATS),
      isStamped && [
        Object.entries(COLUMNS).map(([name, label]) => paths(label).length > 1 && select(name, label, paths(label))),
        h("label", "Steps a second", h("input.end", {
          type: "number", min: 1, value: choices.get("fps") ?? USUAL_FPS, onchange: ({ target }) => choose("fps")(target.value),
        })),
      ]),
    body);
}
