// Histogram of one column's observed and imputed values.

import { h, createSvg } from "../dom.js";
import { formatPercent } from "../format.js";
import { renderName } from "../ui/layout.js";
import {
  toPercentage,
  renderChart,
  renderXAxis,
  renderHorizontalLine,
  getAxisFormat,
  createScale,
  truncateText,
  computeTicks,
} from "./axes.js";

const MAX_LABEL_CHARACTERS = 36; // approximate width of one chart

/** `series` is `imputed` or `held_out`. */
export function renderDistributionChart({ name, type, missing_share, distribution }, series) {
  const { edges, labels, observed, [series]: imputed } = distribution;
  const axisFormat = getAxisFormat(type);
  const getBinLabel = (bin) =>
    labels?.[bin] ??
    `${axisFormat.formatTick(edges[bin])} to ${axisFormat.formatTick(edges[bin + 1])}`;
  const describeBin = (bin) =>
    `${getBinLabel(bin)}: ${formatPercent(observed[bin])} observed, ${formatPercent(imputed[bin])} imputed`;
  return h(
    "figure",
    h("figcaption.spread", renderName(name), h("small", `${formatPercent(missing_share)} missing`)),
    renderPairedBars({
      description: `Observed and imputed values of ${name}`,
      wide: observed,
      narrow: imputed,
      describeBin,
      hasGaps: Boolean(labels),
    }),
    renderXAxis(labels ? buildLevelLabels(labels) : buildNumberLabels(edges, axisFormat, type)),
  );
}

/** Two lists of fractions over the same bins: `narrow` is drawn in front of `wide`. */
export function renderPairedBars({ description, wide, narrow, describeBin, hasGaps }) {
  const maxFraction = Math.max(...wide, ...narrow);
  const width = 1 / wide.length;
  const renderBar = (className, fraction, bin, inset) =>
    createSvg(`rect.${className}`, {
      x: toPercentage((bin + inset) * width),
      width: toPercentage((1 - 2 * inset) * width),
      y: toPercentage(1 - fraction / maxFraction),
      height: toPercentage(fraction / maxFraction),
    });
  const bins = wide.map((fraction, bin) =>
    createSvg(
      "g",
      createSvg("title", describeBin(bin)),
      renderBar("observed", fraction, bin, hasGaps ? 0.12 : 0.04),
      renderBar("filled", narrow[bin], bin, hasGaps ? 0.36 : 0.3),
    ),
  );
  return renderChart(description, 96, bins, renderHorizontalLine("axis", 1));
}

export function buildLevelLabels(labels) {
  const maxLength = Math.floor(MAX_LABEL_CHARACTERS / labels.length);
  if (maxLength < 3) return [[0.5, `${labels.length} levels`]];
  return labels.map((label, bin) => [(bin + 0.5) / labels.length, truncateText(label, maxLength)]);
}

function buildNumberLabels(edges, axisFormat, type) {
  const x = createScale(edges);
  const ticks = type === "date" ? [x.low, x.high] : computeTicks(x, 4, axisFormat.minStep);
  return ticks.map((tick) => [x(tick), axisFormat.formatTick(tick)]);
}
