// Charts of a version's quality report.

import { getJson, encodePath } from "../../api.js";
import { renderLegend } from "../../charts/axes.js";
import { renderDistributionChart } from "../../charts/distribution.js";
import {
  renderCoverageChart,
  formatCoverage,
  renderErrorChart,
  formatRatio,
  computeRelativeError,
} from "../../charts/quality.js";
import { h, setChildren } from "../../dom.js";
import { createFieldNamer, formatCount, formatPercent, formatInteger } from "../../format.js";
import { renderRadioGroup } from "../../ui/controls.js";
import { renderCard, renderTable, renderTiles } from "../../ui/layout.js";
import { renderPagedList } from "../../ui/paged-list.js";
import { renderWarnings } from "../../ui/states.js";
import { renderDiscoveredRules } from "./discovered-rules.js";

const SERIES = { "Real gaps": "imputed", "Hidden cells": "held_out" };
const MAX_PATTERN_NAMES = 12;

export const getReport = ({ name, version }, signal) =>
  getJson(encodePath`/models/${name}/versions/${version}/report`, { signal });

export async function renderReportTab({ version, signal }) {
  const report = await getReport(version, signal);
  const getFieldName = createFieldNamer(version.fields);
  for (const column of report.columns) column.name = getFieldName(column.name);
  const { error, coverage } = summariseQuality(report.columns);
  return [
    renderTiles(
      ["Error against mean filling", error, "Median column; below 1 is better"],
      ["Interval coverage", coverage, "Median column; 90% is right"],
      ["Donors", formatInteger(report.donors), `From ${formatCount(report.rows, "row")}`],
      ["Fit for inference", report.fit_for_inference ? "Yes" : "No", "By multiple imputation"],
    ),
    renderWarnings(report.warnings),
    renderDiscoveredRules(version),
    renderQualityCards([report]),
    renderDistributions(
      sortByMissingFraction(report.columns).filter((column) => column.distribution),
    ),
    renderPatterns(report.patterns),
  ];
}

export const summariseQuality = (columns) => ({
  error: formatRatio(computeMedian(columns.map(computeRelativeError))),
  coverage: formatCoverage(computeMedian(columns.map((column) => column.coverage))),
});

/** The charts of error and coverage, with a series for each report. */
export function renderQualityCards(reports, renderSeriesLegend = () => null) {
  const byName = reports.map(
    ({ columns }) => new Map(columns.map((column) => [column.name, column])),
  );
  const names = new Set(
    sortByMissingFraction(reports.flatMap(({ columns }) => columns)).map(({ name }) => name),
  );
  const columns = [...names].map((name) => ({
    name,
    reports: byName.map((columnMap) => columnMap.get(name)),
  }));
  return h(
    "div.pair",
    renderCard(
      "Error against mean filling",
      "On cells hidden from the model, as a multiple of the error of the mean or the commonest " +
        "level. Columns with the most gaps come first.",
      renderSeriesLegend(),
      renderPagedList(columns, renderErrorChart, { initialCount: 15 }),
    ),
    renderCard(
      "Interval coverage",
      "How often the 90% interval held a hidden cell's true value. Left of the line the model " +
        "is too sure; right of it, cautious.",
      renderSeriesLegend(),
      renderPagedList(columns, renderCoverageChart, { initialCount: 15 }),
    ),
  );
}

function renderDistributions(columns) {
  const filterBySeries = (label) =>
    columns.filter(({ distribution }) => distribution[SERIES[label]]);
  const labels = Object.keys(SERIES).filter((label) => filterBySeries(label).length);
  if (!labels.length) return null;
  const body = h("div");

  function showSeries(label) {
    const renderItems = (items) =>
      h(
        "div.multiples",
        items.map((column) => renderDistributionChart(column, SERIES[label])),
      );
    setChildren(body, renderPagedList(filterBySeries(label), renderItems, { initialCount: 12 }));
  }

  showSeries(labels[0]);
  return renderCard(
    "Observed against imputed",
    "A small sample of draws. For cells hidden on purpose they should follow the observed values. " +
      "For real gaps they may differ, because rows with gaps often do.",
    h(
      "div.spread.wrapping",
      renderLegend(["observed", "Observed"], ["filled", "Imputed"]),
      renderRadioGroup("Imputed cells", labels, showSeries),
    ),
    body,
  );
}

function renderPatterns(patterns) {
  if (!patterns.some(({ columns }) => columns.length)) return null;
  const renderNames = (columns) =>
    h(
      "span.chips",
      columns.length === 0 && "No gaps",
      columns.slice(0, MAX_PATTERN_NAMES).map((name) => h("bdi.badge", name)),
      columns.length > MAX_PATTERN_NAMES && `and ${columns.length - MAX_PATTERN_NAMES} more`,
    );
  return renderCard(
    "Commonest patterns of gaps",
    null,
    renderTable(
      ["Missing together", "Rows", "Share"],
      patterns.map(({ columns, rows, share }) => [
        renderNames(columns),
        formatInteger(rows),
        formatPercent(share),
      ]),
    ),
  );
}

const sortByMissingFraction = (columns) =>
  [...columns].sort((a, b) => b.missing_share - a.missing_share);

function computeMedian(values) {
  const sortedValues = values.filter((value) => value != null).sort((a, b) => a - b);
  const middle = (sortedValues.length - 1) / 2;
  return sortedValues.length
    ? (sortedValues[Math.floor(middle)] + sortedValues[Math.ceil(middle)]) / 2
    : null;
}
