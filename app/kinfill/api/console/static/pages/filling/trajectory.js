// Fills the pasted rows of a subject, and plots them over time.

import { requestJson } from "../../api.js";
import { renderTrajectory, toCoordinate } from "../../charts/trajectory.js";
import { h, setChildren } from "../../dom.js";
import { createFieldNamer, formatCount, formatVersionLabel } from "../../format.js";
import { isNumericType, parseRows } from "../../value-parsing.js";
import { renderField, renderForm, renderSelect, renderSubmitButton } from "../../ui/controls.js";
import { renderCard } from "../../ui/layout.js";
import { createResultView } from "../../ui/result.js";
import { renderNote, renderWarnings } from "../../ui/states.js";
import { renderModeSelect } from "./modes.js";

export const findRole = (version, role) => version.fields?.find((field) => field.role === role);

export function renderTrajectoryTab({ version, signal }) {
  const [subject, time] = ["subject", "time"].map((role) => findRole(version, role));
  const fields = version.fields.filter(
    ({ role, type }) => role === "impute" && isNumericType(type),
  );
  const placeholder = [time, ...fields].map(({ name }) => name).join(",");
  const input = h("textarea", { rows: 9, required: true, spellcheck: "false", placeholder });
  const mode = renderModeSelect("best");
  const result = createResultView(() => [input.value, mode.value]);

  async function fillRows() {
    result.clear();
    const showResult = result.begin();
    const rows = parseRows(input.value, version.fields);
    if (!rows.length || !Object.hasOwn(rows[0], time.name)) {
      throw new Error(`Give a line of column names that includes '${time.name}', then the rows.`);
    }
    const records = rows.map((row) => ({ [subject.name]: "1", ...row }));
    const model = formatVersionLabel(version);
    const json = { model, records, mode: mode.value, explain: true };
    const { results } = await requestJson("POST", "/impute", { json, signal });
    const bySubject = Map.groupBy(results, ({ record }) => String(record[subject.name]));
    showResult(renderTrajectoryCard(bySubject, time, fields));
  }

  const extent = version.spec.direction === "past" ? "earlier" : "earlier and later";
  const form = renderForm(
    fillRows,
    renderField(
      "Rows",
      input,
      "Paste from a spreadsheet or a CSV file, with the column names in the first line. " +
        `For several subjects, include '${subject.name}'.`,
    ),
    h(
      "div.toolbar",
      renderField("Fill with", mode),
      h("div.actions", renderSubmitButton("Fill and plot")),
    ),
  );
  form.addEventListener("input", result.update);
  return [
    renderCard("Rows of a subject", `Each gap is filled from the subject's ${extent} rows.`, form),
    result.element,
  ];
}

function renderTrajectoryCard(resultsBySubject, time, fields) {
  if (!fields.length) return renderNote("This model fills no column of numbers to plot.");
  const subject = renderSelect([...resultsBySubject.keys()], null, { onchange: showPlot });
  const getFieldName = createFieldNamer(fields);
  const column = renderSelect(
    fields.map(({ name }, index) => [index, getFieldName(name)]),
    null,
    { onchange: showPlot },
  );
  const plot = h("div.stack");

  function showPlot() {
    const [field, results] = [fields[column.value], resultsBySubject.get(subject.value)];
    const points = results
      .map(({ record, imputed, explain }) => ({
        time: toCoordinate(record[time.name], time.type),
        value: toCoordinate(record[field.name], field.type),
        interval: imputed.includes(field.name) ? explain[field.name].interval : undefined,
      }))
      .filter((point) => Number.isFinite(point.time) && Number.isFinite(point.value));
    const omittedCount = results.length - points.length;
    setChildren(
      plot,
      points.length > 0 && renderTrajectory(points, time, field),
      omittedCount > 0 &&
        renderNote(
          `Not plotted: ${formatCount(omittedCount, "row")}. The plot needs a value with a ` +
            "decimal point, and a time that is such a number, an ISO date or a duration.",
        ),
      renderWarnings([...new Set(results.flatMap(({ warnings }) => warnings))]),
    );
  }

  showPlot();
  const controls = h(
    "div.fields",
    resultsBySubject.size > 1 && renderField("Subject", subject),
    renderField("Column", column),
  );
  return renderCard("Trajectory", null, h("div.stack", controls, plot));
}
