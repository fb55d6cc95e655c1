// Replaces Swagger UI's Markdown component, which assigns `innerHTML`: Trusted Types forbid that.
// The document's descriptions hold only paragraphs, lists and code spans.

import { mapCodeSpans } from "../format.js";

export function createMarkdownPlugin({ React: { createElement } }) {
  const renderSpans = (text) => mapCodeSpans(text, (code) => createElement("code", null, code));

  function renderBlock(text) {
    if (!text.startsWith("- ")) return createElement("p", null, ...renderSpans(text));
    const items = text.split(/^- /m).slice(1);
    return createElement(
      "ul",
      null,
      ...items.map((item) => createElement("li", null, ...renderSpans(item))),
    );
  }

  const Markdown = ({ source }) =>
    typeof source === "string" &&
    createElement(
      "div",
      { className: "renderedMarkdown" },
      ...source.split("\n\n").map(renderBlock),
    );
  return { components: { Markdown } };
}
