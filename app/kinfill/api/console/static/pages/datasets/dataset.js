// One dataset: its warnings, missing values, columns and training form.

import { getAllPages, getJson, encodePath } from "../../api.js";
import { renderLegend } from "../../charts/axes.js";
import { renderMissingMap } from "../../charts/missing-map.js";
import { loadContract } from "../../contract.js";
import { h, setChildren } from "../../dom.js";
import {
  formatCount,
  formatTimestamp,
  formatPercent,
  formatInteger,
  formatVersionLabel,
} from "../../format.js";
import { buildAppendLink, buildBlankRulesLink, buildDatasetChoiceLink } from "../../links.js";
import { notifyEdit, renderButton } from "../../ui/controls.js";
import { hasActiveJob } from "../../ui/job.js";
import { renderCard, renderPageHeader, renderTiles } from "../../ui/layout.js";
import { loadLiveResource } from "../../ui/live.js";
import { renderPagedList } from "../../ui/paged-list.js";
import { renderError, renderLoading, renderWarnings } from "../../ui/states.js";
import { confirmDeletion } from "../deletion.js";
import { createRuleEditor } from "./columns.js";
import { listDatasetVersions, renderDatasetModels } from "./dataset-models.js";
import { getDatasetName } from "./datasets.js";
import { listRuleTargets, renderLongOverview, renderLongTableCard } from "./long-table.js";
import { renderPreview } from "./preview.js";
import { renderRetrainPage } from "./retrain.js";
import { createRuleCheck } from "./rule-check.js";
import { renderTrainingForm } from "./train.js";

/**
 * The rules and settings start from the version `modelName@tag`, or without `modelName` from the
 * version that was last trained on the dataset.
 */
export async function renderDatasetPage(context, id, modelName, tag) {
  const { signal } = context;
  const route = encodePath`/datasets/${id}`;
  let dataset;
  try {
    dataset = await getJson(route, { signal });
  } catch (error) {
    if (error.status === 404 && tag) return renderRetrainPage(context, modelName, tag);
    throw error;
  }
  const [missingMap, contract, models] = await Promise.all([
    getJson(`${route}/gaps`, { signal }),
    loadContract(),
    loadLiveResource(
      () => getAllPages("/models", { signal }),
      (items) => hasActiveJob(listDatasetVersions(items, id)),
      signal,
    ),
  ]);
  const base = modelName
    ? { name: modelName, version: tag }
    : listDatasetVersions(models.value, id)[0];
  const baseVersion =
    base?.version &&
    (await getJson(encodePath`/models/${base.name}/versions/${base.version}`, { signal }));

  const ruleEditor = createRuleEditor(dataset, contract, baseVersion, () => {
    ruleCheck.check();
    notifyEdit(trainingForm);
  });
  const ruleCheck = createRuleCheck({
    dataset,
    getSpec: () => ({ columns: ruleEditor.readValue() }),
    editRule: ruleEditor.editRule,
    signal,
  });
  ruleCheck.check();
  const trainingForm = renderTrainingForm({
    dataset,
    contract,
    ruleEditor,
    baseVersion,
    models: models.value,
    signal,
  });
  const trainingCard = renderCard(
    "Train a model",
    "The rules above are saved with it, and do not change the dataset.",
    trainingForm,
  );
  const focusTrainingForm = () => {
    trainingCard.scrollIntoView();
    trainingCard.querySelector("input").focus({ preventScroll: true });
  };
  return [
    renderPageHeader({
      parent: { href: "#/datasets", text: "Datasets" },
      title: getDatasetName(dataset),
      subtitle: [h("code", dataset.id), `Uploaded ${formatTimestamp(dataset.created_at)}`],
      actions: [
        renderButton("Delete", () =>
          confirmDeletion({
            name: getDatasetName(dataset),
            route,
            nextLink: "#/datasets",
            canCascade: true,
          }),
        ),
        h("a.button", { href: buildAppendLink(id, baseVersion) }, "Append rows"),
        renderButton("Go to training", focusTrainingForm, "primary"),
      ],
    }),
    baseVersion && renderBaseNote(baseVersion, dataset),
    dataset.long ? renderLongOverview(dataset) : renderOverview(dataset),
    renderWarnings(dataset.warnings),
    renderStoredPreview(route, signal),
    dataset.long && renderLongTableCard(dataset, contract),
    models.render((items) => renderDatasetModels(listDatasetVersions(items, id))),
    !dataset.long && renderMissingMapCard(dataset, missingMap),
    renderCard(
      dataset.long ? "Variables and columns" : "Columns",
      "Correct a type that was guessed wrong, and list any codes that mean a gap. Under More are " +
        "bounds, formulas and the order of levels.",
      h("div.stack", ruleEditor.element, ruleCheck.element),
    ),
    trainingCard,
  ];
}

function renderBaseNote(version, dataset) {
  const names = new Set([...dataset.columns, ...listRuleTargets(dataset)].map(({ name }) => name));
  const absentNames = Object.keys(version.spec.columns).filter((name) => !names.has(name));
  return h(
    "div.notice.spread",
    h(
      "p",
      `The rules and settings below start from ${formatVersionLabel(version)}.`,
      absentNames.length > 0 &&
        ` This dataset lacks ${absentNames.map((name) => `'${name}'`).join(", ")}, so those rules are left out.`,
    ),
    h(
      "div.actions",
      h("a.button.small", { href: buildBlankRulesLink(dataset.id) }, "Start without rules"),
      h("a.button.small", { href: buildDatasetChoiceLink(version) }, "Use another dataset"),
    ),
  );
}

function renderOverview({ rows, columns }) {
  const missingCount = columns.reduce((sum, column) => sum + column.missing, 0);
  const incompleteCount = columns.filter((column) => column.missing).length;
  const identifierCount = columns.filter((column) => column.identifier).length;
  return renderTiles(
    ["Rows", formatInteger(rows), formatCount(rows * columns.length, "cell")],
    ["Columns", formatInteger(columns.length), formatCount(identifierCount, "identifier")],
    [
      "Missing cells",
      formatPercent(missingCount / (rows * columns.length)),
      formatCount(missingCount, "gap"),
    ],
    [
      "Columns with gaps",
      formatInteger(incompleteCount),
      `${formatInteger(columns.length - incompleteCount)} complete`,
    ],
  );
}

function renderMissingMapCard({ rows, columns }, missingMap) {
  const title = "Where the gaps are";
  const fractionsByName = new Map(
    missingMap.columns.map((name, index) => [name, missingMap.shares[index]]),
  );
  const incompleteColumns = columns
    .filter((column) => column.missing)
    .sort((a, b) => b.missing - a.missing)
    .map((column) => ({ ...column, shares: fractionsByName.get(column.name) }));
  if (!incompleteColumns.length) {
    return renderCard(title, "This table has none. A model trained on it fills records that do.");
  }
  return renderCard(
    title,
    "Each strip is a column with gaps, from the file's first row to its last.",
    renderLegend(["track", "Observed"], ["gap.faint", "Some missing"], ["gap", "All missing"]),
    renderPagedList(incompleteColumns, (items) => renderMissingMap(items, rows), {
      initialCount: 16,
    }),
  );
}

/** It is loaded when it is first opened, since that reads the stored rows. */
function renderStoredPreview(route, signal) {
  const body = h("div.stack", renderLoading());
  const element = h("details.card", h("summary", "First rows, and how the file was read"), body);
  const showPreview = async () =>
    setChildren(
      body,
      await getJson(`${route}/preview`, { signal }).then(renderPreview, renderError),
    );
  element.addEventListener("toggle", showPreview, { once: true });
  return element;
}
