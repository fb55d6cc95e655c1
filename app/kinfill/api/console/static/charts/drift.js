// A column's values in the input and in the training data, as paired bars.

import { h } from "../dom.js";
import { formatPercent } from "../format.js";
import { renderName, renderStatusBadge } from "../ui/layout.js";
import { renderXAxis, truncateText } from "./axes.js";
import { buildLevelLabels, renderPairedBars } from "./distribution.js";

const MAX_LABEL_CHARACTERS = 17;
const MAX_LABELLED_BINS = 4;

export function renderDriftChart([name, drift]) {
  const { status, reason, histogram } = drift;
  const missingShares = [drift.missing_share ?? 0, drift.training_missing_share].map(formatPercent);
  return h(
    "figure",
    { "aria-label": name },
    h("figcaption.spread", renderName(name), renderStatusBadge(status)),
    histogram?.current ? renderHistogram(name, histogram) : h("p.muted", "Too few values to plot."),
    h("small", reason ?? `Missing: ${missingShares[0]} now, ${missingShares[1]} in training.`),
  );
}

function renderHistogram(name, { labels, training, current }) {
  const describeBin = (bin) =>
    `${labels[bin]}: ${formatPercent(training[bin])} in training, ${formatPercent(current[bin])} now`;
  const description = `Values of ${name} in training and now`;
  const endLabels = [labels[0], labels.at(-1)].map((text, x) => [
    x,
    truncateText(text, MAX_LABEL_CHARACTERS),
  ]);
  return [
    renderPairedBars({ description, wide: training, narrow: current, describeBin, hasGaps: true }),
    renderXAxis(labels.length > MAX_LABELLED_BINS ? endLabels : buildLevelLabels(labels)),
  ];
}
