// One pooled term and its interval, against the delta that shifts the imputed values.

import { createSvg, h } from "../dom.js";
import { formatValue } from "../format.js";
import {
  computeTicks,
  createScale,
  renderChart,
  renderHorizontalLine,
  renderLegend,
  renderVerticalLine,
  renderXAxis,
  toPercentage,
} from "./axes.js";

const HEIGHT = 220;

export function renderTippingCurve({ tipping_point: curve, tipping_delta: tippingDelta }) {
  const points = curve.toSorted((a, b) => a.delta - b.delta);
  const x = createScale(
    points.map(({ delta }) => delta),
    0.08,
  );
  const scale = createScale([0, ...points.flatMap((p) => [p.ci_low, p.ci_high])], 0.08);
  const y = (value) => 1 - scale(value);
  const renderSegment = (className, [x1, y1], [x2, y2]) =>
    createSvg(`line.stem.${className}`, {
      x1: toPercentage(x(x1)),
      x2: toPercentage(x(x2)),
      y1: toPercentage(y(y1)),
      y2: toPercentage(y(y2)),
    });
  const renderPoint = ({ delta, estimate, ci_low: low, ci_high: high }, index) => {
    const next = points[index + 1];
    return [
      next && renderSegment("filled.faint", [delta, estimate], [next.delta, next.estimate]),
      renderSegment("filled", [delta, low], [delta, high]),
      createSvg("circle.filled", {
        cx: toPercentage(x(delta)),
        cy: toPercentage(y(estimate)),
        r: 4,
      }),
    ];
  };
  const description = points
    .map(({ delta, estimate }) => `${formatValue(estimate, 3)} at delta ${delta}`)
    .join(", ");
  return h(
    "figure",
    renderLegend(
      ["dot.filled", "Coefficient and 95% interval"],
      tippingDelta !== null && ["line.boundary", "Tipping point"],
    ),
    renderChart(
      description,
      HEIGHT,
      computeTicks(scale, 4).map((tick) => [
        renderHorizontalLine(tick ? "grid" : "axis", y(tick)),
        createSvg("text", { y: toPercentage(y(tick)), dy: -3 }, formatValue(tick)),
      ]),
      tippingDelta !== null && renderVerticalLine("boundary", x(tippingDelta)),
      points.map(renderPoint),
    ),
    renderXAxis(computeTicks(x, 6).map((tick) => [x(tick), formatValue(tick)])),
    h("figcaption.muted", "Delta"),
  );
}
