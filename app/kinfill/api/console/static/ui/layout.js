// Layout components.

import { h } from "../dom.js";
import { mapCodeSpans } from "../format.js";

export function renderPageHeader({ parent, title, subtitle, actions }) {
  return h(
    "div.page-head",
    h(
      "div",
      parent && h("a.parent", { href: parent.href }, parent.text),
      h("h1", title),
      h("p.facts", subtitle),
    ),
    actions && h("div.actions", actions),
  );
}

export function renderCard(title, description, ...content) {
  const header = h("header", h("h2", title), description && h("p", description));
  return h("section.card", { "aria-label": title }, header, content);
}

/** Each of `metrics` is `[label, value, note]`. */
export function renderTiles(...metrics) {
  const renderTile = ([label, value, note]) =>
    h("div", h("dt", label), h("dd", h("strong", value), h("span", note)));
  return h("dl.tiles", metrics.map(renderTile));
}

/** On a narrow screen each row becomes a block, and its cells show their headings. */
export function renderTable(headings, rows) {
  return h(
    "table.listing",
    h(
      "thead",
      h(
        "tr",
        headings.map((text) => h(text ? "th" : "td", text)),
      ),
    ),
    h(
      "tbody",
      rows.map(({ 0: first, ...cells }) =>
        h(
          "tr",
          h("th", { scope: "row" }, first),
          Object.entries(cells).map(([index, cell]) =>
            h("td", { "data-heading": headings[index] }, cell),
          ),
        ),
      ),
    ),
  );
}

export const renderBadge = (text, variant = "plain") => h(`span.badge.${variant}`, text);

const STATUS_VARIANTS = {
  ok: "good",
  shifted: "busy",
  incompatible: "bad",
  succeeded: "good",
  delivered: "good",
  pending: "busy",
  failed: "bad",
  running: "busy",
  queued: "busy",
};
export const renderStatusBadge = (status) => renderBadge(status, STATUS_VARIANTS[status]);

/** A name is wrapped, never cut: two long names may differ anywhere. */
export const renderName = (name) =>
  h(
    "bdi.name",
    { title: name },
    name.split(/(?<=[_./])(?=[^_./\d])/).map((part, index) => [index > 0 && h("wbr"), part]),
  );

/** Each of `facts` is `[term, value]`. Those without a value are omitted. */
export const renderFacts = (facts) =>
  h(
    "dl.inline",
    facts.map(([term, value]) => value && h("div", h("dt", term), h("dd", h("bdi", value)))),
  );

export const renderMessage = (text) => mapCodeSpans(text, (code) => h("code", code));
