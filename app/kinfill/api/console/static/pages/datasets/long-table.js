// A dataset with a row per measurement: its layout, its variables and its pivot.

import { encodePath, requestJson } from "../../api.js";
import { getProperties } from "../../contract.js";
import { h } from "../../dom.js";
import { formatCount, formatInteger, formatLabel, formatPercent } from "../../format.js";
import { buildDatasetLink, navigateTo } from "../../links.js";
import { renderButton } from "../../ui/controls.js";
import { openDialog } from "../../ui/dialog.js";
import { renderCard, renderFacts, renderTiles } from "../../ui/layout.js";
import { createOptionFields } from "../../ui/options.js";

// A FHIR file's other columns only serve to write Observations.
const FHIR_COVARIATES = ["sex", "age"];

export const isFhirDataset = ({ long, columns }) =>
  Boolean(long) && columns.some(({ name }) => name === "value_coding");

/** What a rule may name: the columns, or a long table's variables and its other columns. */
export function listRuleTargets(dataset) {
  const { columns, rows, long, variables } = dataset;
  const isTarget = isFhirDataset(dataset)
    ? ({ name }) => FHIR_COVARIATES.includes(name)
    : ({ name }) => !Object.values(long ?? {}).includes(name);
  return [
    ...(variables ?? []).map((variable) => ({
      ...variable,
      label: [variable.label, variable.unit, formatCount(variable.count, "value")]
        .filter(Boolean)
        .join(" · "),
      rowCount: variable.count + variable.missing,
      missing_codes: [],
    })),
    ...columns
      .filter(isTarget)
      .map((column) => ({ ...column, rowCount: rows, isCovariate: Boolean(long) })),
  ];
}

export function renderLongOverview({ rows, columns, long, variables }) {
  const findColumn = (name) => columns.find((column) => column.name === name);
  const missingCount = findColumn(long.value).missing;
  return renderTiles(
    ["Rows", formatInteger(rows), "One for each measurement"],
    ["Variables", formatInteger(variables.length), `In '${long.variable}'`],
    ["Observed values", formatInteger(rows - missingCount), `In '${long.value}'`],
    ["Missing values", formatPercent(missingCount / rows), formatCount(missingCount, "gap")],
  );
}

export function renderLongTableCard(dataset, contract) {
  return renderCard(
    "A row per measurement",
    `Each of its ${formatCount(dataset.variables.length, "variable")} is a field of a model, and ` +
      "a filled table keeps this shape. These columns were taken as its layout:",
    h(
      "div.stack",
      renderFacts(
        Object.entries(dataset.long).map(([part, name]) => [formatLabel(part), name ?? "none"]),
      ),
      h(
        "div.actions",
        renderButton("Pivot to a column per variable", () => openPivotDialog(dataset, contract)),
      ),
    ),
  );
}

function openPivotDialog({ id }, contract) {
  const fields = createOptionFields(getProperties(contract, "PivotRequest"));
  openDialog({
    title: "Pivot to a new dataset",
    content: fields.element,
    action: "Pivot",
    async onConfirm() {
      const json = fields.readValue();
      const pivot = await requestJson("POST", encodePath`/datasets/${id}/pivot`, { json });
      navigateTo(buildDatasetLink(pivot.id));
    },
  });
}
