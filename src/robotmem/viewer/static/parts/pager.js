// Links to the pages before and after this one.

import { h } from "../dom.js";
import { whole } from "../format.js";
import { changed, current, remember } from "../route.js";

/** With a `total`, it says which part of the list this is. */
export function pager({ offset, page_size, has_more, total }, [before, after]) {
  // The server gives the last page in place of one past the end.
  if (Number(current().params.get("offset")) > offset) remember({ offset: offset || null });
  if (!offset && !has_more) return null;
  const to = (id, start, label) => {
    const address = () => changed({ offset: start || null });
    // The view may have noted more in its address since it was drawn.
    return h("a.button", { id, href: address(), onclick: ({ currentTarget }) => (currentTarget.href = address()) }, label);
  };
  return h("nav.pager", { "aria-label": "Pages" },
    offset > 0 && to("page-before", Math.max(0, offset - page_size), `← ${before}`),
    total && h("span.hint", `${whole(offset + 1)} to ${whole(Math.min(offset + page_size, total))} of ${whole(total)}`),
    has_more && to("page-after", offset + page_size, `${after} →`));
}
