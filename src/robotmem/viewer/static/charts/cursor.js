// A position along a chart, moved by the pointer or the arrow keys.

/** `placeAt(pixel, event)` gives the place under the pointer. `onmove` gets it, or null when it leaves. */
export function followCursor(element, count, placeAt, onmove) {
  let place = null;
  const move = (to) => {
    place = to === null ? null : Math.max(0, Math.min(count - 1, Math.round(to)));
    onmove(place);
  };
  element.tabIndex = 0;
  for (const type of ["pointermove", "pointerdown"]) {
    element.addEventListener(type, (event) => move(placeAt(event.offsetX, event)));
  }
  for (const type of ["pointerleave", "blur"]) element.addEventListener(type, () => move(null));
  element.addEventListener("keydown", (event) => {
    const step = event.shiftKey ? Math.ceil(count / 20) : 1;
    const to = {
      ArrowLeft: (place ?? count) - step,
      ArrowRight: (place ?? -1) + step,
      Home: 0,
      End: count - 1,
    }[event.key];
    if (to === undefined || event.altKey) return;
    event.preventDefault();
    move(to);
  });
}
