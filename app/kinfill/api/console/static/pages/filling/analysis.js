// Runs an analysis on one of a version's imputations, and shows its result.

import { encodePath, getAllPages, getJson, requestJson } from "../../api.js";
import { renderForestPlot } from "../../charts/forest.js";
import { renderTippingCurve } from "../../charts/tipping-point.js";
import { loadContract } from "../../contract.js";
import { h } from "../../dom.js";
import {
  formatCount,
  formatLabel,
  formatPercent,
  formatTimestamp,
  formatValue,
  formatVersionLabel,
} from "../../format.js";
import { buildVersionLink } from "../../links.js";
import { isActive, watchJob } from "../../ui/job.js";
import { renderCard, renderTable } from "../../ui/layout.js";
import { createResultView } from "../../ui/result.js";
import { renderEmptyState, renderError, renderNote, renderWarnings } from "../../ui/states.js";
import { renderAnalysisForm } from "./analysis-form.js";

export async function renderAnalysisTab({ version, signal }) {
  const [allImputations, analyses, contract] = await Promise.all([
    getAllPages("/imputations", { signal }),
    getAllPages("/analyses", { signal }),
    loadContract(),
  ]);
  const imputations = allImputations.filter(
    ({ model, mode, draws, job }) =>
      model === formatVersionLabel(version) &&
      mode === "draw" &&
      draws > 1 &&
      job.status === "succeeded",
  );
  if (!imputations.length) {
    const link = h("a.button.primary", { href: buildVersionLink(version, "table") }, "Add draws");
    const text = "An analysis pools several completed tables. Fill a table with 20 draws first.";
    return h("section.card", renderEmptyState(h("h2", "No draws to analyse"), text, link));
  }
  const result = createResultView(() => [...form.elements].map(({ value }) => value));
  let latestId;

  async function openAnalysis({ id, job }, showResult) {
    latestId = id;
    const showContent = (content) => latestId === id && showResult(content);
    try {
      if (isActive(job)) {
        const { element, finished } = watchJob(job, signal);
        showContent(renderCard("Analysing", null, element));
        await finished;
      }
      showContent(renderResult(await getJson(encodePath`/analyses/${id}`, { signal })));
    } catch (error) {
      if (!signal.aborted) showContent(renderError(error));
    }
  }

  async function startAnalysis(json) {
    const showResult = result.begin();
    openAnalysis(await requestJson("POST", "/analyses", { json, signal }), showResult);
  }

  const form = renderAnalysisForm(
    imputations.map(({ id, draws, created_at: createdAt }) => [
      id,
      `${formatCount(draws, "draw")} · ${formatTimestamp(createdAt)}`,
    ]),
    version.fields.map(({ name }) => name),
    contract,
    startAnalysis,
  );
  form.addEventListener("input", result.update);
  const latest = analyses.find((item) => imputations.some(({ id }) => id === item.imputation));
  if (latest) {
    const showResult = result.begin();
    const note = renderNote(`The latest analysis, from ${formatTimestamp(latest.created_at)}.`);
    openAnalysis(latest, (content) => showResult(note, content));
  }
  const description = "Missing values are drawn to suit the model, and the fits are pooled.";
  return [renderCard("Analyse", description, form), result.element];
}

function renderResult(analysis) {
  const { job, terms, tipping_delta: tippingDelta } = analysis;
  if (!terms) return job.error ? renderError(job.error) : renderNote("The job was canceled.");
  const tests = Object.entries(analysis.tests);
  const formatFigure = (value) => (value == null ? "" : formatValue(value, 3));
  const renderTerm = ([name, term]) => [
    name,
    ...[term.estimate, term.std_error, term.p_value].map(formatFigure),
    formatPercent(term.fmi),
    formatFigure(analysis.monte_carlo_errors[name]),
  ];
  const renderTest = ([name, test]) => [
    name,
    ...[test.statistic, test.df1, test.df2, test.p_value].map(formatFigure),
  ];
  const termHeadings = ["Term", "Estimate", "Standard error", "p", "Missing information"];
  return [
    renderWarnings(analysis.warnings),
    renderCard(
      `${formatLabel(analysis.ratio_name ?? "estimate")}s`,
      describeAnalysis(analysis),
      renderForestPlot(analysis),
    ),
    analysis.tipping_point &&
      renderCard(
        "Sensitivity",
        tippingDelta === null
          ? "No delta changes the conclusion."
          : `The conclusion changes at delta ${tippingDelta}.`,
        renderTippingCurve(analysis),
      ),
    renderCard(
      "Coefficients",
      analysis.recommended_draws && `${analysis.recommended_draws} draws are enough.`,
      renderTable([...termHeadings, "Monte Carlo error"], Object.entries(terms).map(renderTerm)),
    ),
    tests.length > 0 &&
      renderCard(
        "Joint tests",
        null,
        renderTable(["Test", "D1", "df1", "df2", "p"], tests.map(renderTest)),
      ),
    analysis.methods_text && renderCard("Methods", null, h("p", analysis.methods_text)),
  ];
}

function describeAnalysis({ family, outcome, rows, complete_case: completeCase, ...analysis }) {
  return [
    `${formatLabel(family)} model of ${outcome}`,
    formatCount(rows, "row"),
    completeCase && formatCount(completeCase.rows, "complete case"),
    analysis.event_level !== null && `event: ${analysis.event_level}`,
    ...Object.entries(analysis.reference).map(([name, level]) => `${name} against ${level}`),
  ]
    .filter(Boolean)
    .join(" · ");
}
