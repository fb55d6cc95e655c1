// What a whole-table imputation filled and left, or why it did not finish.

import { h } from "../../dom.js";
import { formatCount } from "../../format.js";
import { renderForm } from "../../ui/controls.js";
import {
  renderAlert,
  renderError,
  renderMessageList,
  renderNote,
  renderWarnings,
} from "../../ui/states.js";
import { renderDriftCharts, summariseDrift } from "../models/drift.js";
import { renderDownloadForm } from "./download.js";

/** `fillAnyway` submits the same request again, with drift as a warning. */
export function renderOutcome({ imputation, dataset, fields, contract, fillAnyway }) {
  const { job, outcome } = imputation;
  if (!outcome) return renderFailure(job.error, fillAnyway);
  const filledCount = Object.values(outcome.filled).reduce((sum, filled) => sum + filled, 0);
  return h(
    "div.stack",
    h(
      "p.headline",
      { role: "status" },
      `${formatCount(filledCount, "cell")} filled in ${formatCount(outcome.rows, "row")}.`,
    ),
    renderWarnings(listWarnings(outcome)),
    Object.keys(outcome.drift).length > 0 &&
      h(
        "details",
        { open: Object.values(outcome.drift).some(({ status }) => status === "incompatible") },
        h("summary", `Against the training data: ${summariseDrift(outcome.drift)}`),
        renderDriftCharts(outcome.drift, fields),
      ),
    renderDownloadForm(imputation, dataset, contract),
  );
}

function renderFailure(error, fillAnyway) {
  if (!error) return renderNote("The job was canceled.");
  if (error.code !== "drift_detected") return renderError(error);
  return renderForm(
    fillAnyway,
    renderAlert(
      h("strong", "The table does not match the training data."),
      renderMessageList(error.errors.map(({ detail }) => detail)),
    ),
    h("p", "Convert these columns and upload the table again. If they are right as they are:"),
    h("div.actions", h("button.button", "Fill anyway")),
  );
}

function listWarnings({ unfilled, problem_rows: problemRowCount, problems, warnings }) {
  return [
    problemRowCount > 0 &&
      `${formatCount(problemRowCount, "row")} could not be read, and came back unchanged.`,
    ...warnings,
    ...Object.entries(unfilled).flatMap(([column, reasons]) =>
      Object.entries(reasons).map(
        ([reason, count]) => `${formatCount(count, "gap")} left in '${column}'. ${reason}`,
      ),
    ),
    ...problems.map(({ row, column, reason }) => `Row ${row}, '${column}': ${reason}`),
  ].filter(Boolean);
}
