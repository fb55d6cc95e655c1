// Layout for charts with one row per column: name, chart and value label.

import { h } from "../dom.js";
import { renderName } from "../ui/layout.js";
import { renderXAxis } from "./axes.js";

export function renderChartRows(rows, axisLabels) {
  return h(
    "div.rows",
    rows.map(({ name, chart, valueLabel }) => [
      renderName(name),
      chart,
      h("span.figure", valueLabel),
    ]),
    axisLabels && [h("span"), renderXAxis(axisLabels), h("span")],
  );
}
