// Links to the pages before and after this one.

import { h } from "../dom.js";
import { changed } from "../route.js";

export function pager({ offset, page_size, has_more }, [before, after]) {
  if (!offset && !has_more) return null;
  const to = (start, label) => h("a.button", { href: changed({ offset: start || null }) }, label);
  return h("nav.pager", { "aria-label": "Pages" },
    offset > 0 && to(Math.max(0, offset - page_size), `← ${before}`),
    has_more && to(offset + page_size, `${after} →`));
}
