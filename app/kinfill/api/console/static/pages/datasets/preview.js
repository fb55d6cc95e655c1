// The first rows of a table, and the options with which it was read.

import { h } from "../../dom.js";
import { formatCount, formatLabel } from "../../format.js";
import { formatList } from "../../value-parsing.js";
import { renderFacts, renderName } from "../../ui/layout.js";

const ROW_COUNT = 8;
const MAX_COLUMN_COUNT = 60;

const SEPARATOR_NAMES = { ",": "comma", ";": "semicolon", "\t": "tab", " ": "space" };

/** The read options in effect by name, as text. */
export function describeReadOptions({ options, long }) {
  const formatOption = (name, value) => {
    if (name === "separator") return SEPARATOR_NAMES[value] ?? value;
    if (typeof value === "boolean") return value ? "yes" : "no";
    return Array.isArray(value) ? formatList(value) : String(value);
  };
  return Object.fromEntries(
    Object.entries({ ...options, ...(long && { long: true, ...long }) })
      .filter(([, value]) => value != null)
      .map(([name, value]) => [name, formatOption(name, value)]),
  );
}

export function renderPreview(preview) {
  const columns = preview.columns.slice(0, MAX_COLUMN_COUNT);
  const rows = preview.rows.slice(0, ROW_COUNT);
  const renderHeading = ({ name, type }) => h("th", renderName(name), h("small", type));
  const renderCell = (cell) => (cell === null ? h("td.gap", "gap") : h("td", h("bdi", cell)));
  const options = Object.entries(describeReadOptions(preview));
  return [
    renderFacts(options.map(([name, text]) => [formatLabel(name), text])),
    h(
      "div.data-grid",
      { tabindex: 0, role: "group", "aria-label": "First rows" },
      h(
        "table",
        h("thead", h("tr", columns.map(renderHeading))),
        h(
          "tbody",
          rows.map((row) => h("tr", row.slice(0, MAX_COLUMN_COUNT).map(renderCell))),
        ),
      ),
    ),
    h(
      "small",
      `${rows.length} of ${formatCount(preview.row_count, "row")}, ` +
        `${columns.length} of ${formatCount(preview.columns.length, "column")}.`,
    ),
  ];
}
