// Two versions' reports side by side.

import { renderLegend } from "../../charts/axes.js";
import { SERIES } from "../../charts/quality.js";
import { h, setChildren } from "../../dom.js";
import { renderField, renderSelect } from "../../ui/controls.js";
import { renderCard, renderTable } from "../../ui/layout.js";
import { renderEmptyState, renderLoading, renderNote, renderError } from "../../ui/states.js";
import { getReport, summariseQuality, renderQualityCards } from "./report.js";

const TITLE = "Compare two versions";
const HEADINGS = ["Version", "Median error", "Median coverage", "Fit for inference", "Warnings"];

export function renderComparison({ model, version: current, signal }) {
  const readyVersions = model.versions.filter(({ status }) => status === "succeeded");
  if (readyVersions.length < 2) {
    const hint = "Train a new version with another method or other rules, then come back.";
    return renderCard(TITLE, null, renderEmptyState(h("h3", "Nothing to compare yet"), hint));
  }
  const findVersion = (number) => readyVersions.find(({ version }) => version === number);
  const first = findVersion(model.aliases.default) ?? readyVersions[0];
  const others = readyVersions.filter((item) => item !== first);
  const second = others.find(({ version }) => version === current.version) ?? others.at(-1);
  const options = readyVersions.map((item) => [item.version, describeVersion(item)]);
  const selects = [first, second].map(({ version }) =>
    renderSelect(options, version, { onchange: showComparison }),
  );
  const summary = h("div.stack");
  const charts = h("div");
  let latestPair;

  async function showComparison() {
    const pair = (latestPair = selects.map(({ value }) => findVersion(Number(value))));
    setChildren(summary, renderLoading());
    setChildren(charts);
    try {
      const reports = await Promise.all(pair.map((item) => getReport(item, signal)));
      if (pair !== latestPair) return;
      const renderSeriesLegend = () =>
        renderLegend(...pair.map((item, index) => [SERIES[index], describeVersion(item)]));
      setChildren(summary, renderSummary(pair, reports));
      setChildren(charts, renderQualityCards(reports, renderSeriesLegend));
    } catch (error) {
      if (pair === latestPair) setChildren(summary, renderError(error));
    }
  }

  showComparison();
  return [
    renderCard(
      TITLE,
      null,
      h(
        "div.stack",
        h("div.fields", renderField("Compare", selects[0]), renderField("With", selects[1])),
        summary,
      ),
    ),
    charts,
  ];
}

const describeVersion = ({ version, method }) => `Version ${version} · ${method}`;

/** The medians are over the columns that both versions fill. */
function renderSummary(pair, reports) {
  const [firstNames, secondNames] = reports.map(
    ({ columns }) => new Set(columns.map(({ name }) => name)),
  );
  const rows = reports.map(({ columns, fit_for_inference, warnings }, index) => {
    const shared = columns.filter(({ name }) => firstNames.has(name) && secondNames.has(name));
    const { error, coverage } = summariseQuality(shared);
    return [
      describeVersion(pair[index]),
      error,
      coverage,
      fit_for_inference ? "Yes" : "No",
      warnings.length,
    ];
  });
  return [
    renderTable(HEADINGS, rows),
    pair[0].dataset !== pair[1].dataset &&
      renderNote(
        "These versions were trained on different datasets, so their test cells differ too.",
      ),
  ];
}
