// Building elements. Strings only ever become text nodes, so nothing stored can become markup.

// Control codes, and the marks that reorder the text round them.
const INVISIBLE = /[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]|\r(?!\n)/g;

export function visible(text) {
  return text.replace(INVISIBLE, (character) => {
    const code = character.charCodeAt(0);
    return code < 0x100 ? `\\x${code.toString(16).padStart(2, "0")}` : `\\u${code.toString(16)}`;
  });
}

const isAbsent = (value) => value === null || value === undefined || value === false;

/** Replaces the element's children. Lists are flattened, and absent ones skipped. */
export function fill(element, ...children) {
  const present = children.flat(Infinity).filter((child) => !isAbsent(child));
  element.replaceChildren();
  for (const child of present) element.append(child instanceof Node ? child : visible(`${child}`));
  return element;
}

/** `h("a.button", {href, onclick, style: {width}}, ...children)`. The attributes are optional. */
export function h(name, ...rest) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [key, value] of Object.entries(attributes)) {
    if (isAbsent(value)) continue;
    if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
    else if (key === "style") Object.assign(element.style, value);
    else if (key === "class") element.classList.add(value);
    else element.setAttribute(key, value === true ? "" : value);
  }
  return fill(element, rest);
}

// A control that was clicked keeps the focus, but the keys that follow are meant for the page.
let isByPointer = false;
addEventListener("pointerdown", () => (isByPointer = true), { capture: true });
addEventListener("keydown", ({ key }) => key === "Tab" && (isByPointer = false), { capture: true });

/** `keys` has a function for each key. They work anywhere in the page until `signal` aborts, except where one types. */
export function onKeys(keys, signal) {
  addEventListener("keydown", (event) => {
    const { key, target, altKey, ctrlKey, metaKey } = event;
    const controls = isByPointer ? "" : key === " " ? ", select, button, summary" : ", select";
    // AltGr gives brackets on many keyboards.
    const isChord = (altKey || ctrlKey || metaKey) && !(altKey && "[]".includes(key));
    if (!Object.hasOwn(keys, key) || isChord || target.closest(`dialog, textarea, input:not([type=range])${controls}`)) return;
    event.preventDefault();
    keys[key](event);
  }, { signal });
}
