// The form that downloads a filled table, with a description of the file's layout.

import { encodePath } from "../../api.js";
import { getChoices, getQuerySchemas } from "../../contract.js";
import { h, setChildren } from "../../dom.js";
import { formatInteger } from "../../format.js";
import {
  renderField,
  renderForm,
  renderInput,
  renderSelect,
  renderSubmitButton,
} from "../../ui/controls.js";
import { downloadFile } from "../../ui/download.js";
import { renderMessageList, renderNote } from "../../ui/states.js";
import { getDatasetName } from "../datasets/datasets.js";
import { isFhirDataset } from "../datasets/long-table.js";

const EXTENSIONS = { fhir: "fhir.ndjson" };

export function renderDownloadForm(imputation, dataset, contract) {
  const options = getQuerySchemas(contract, "get", "/imputations/{id}/content");
  const isFhir = isFhirDataset(dataset);
  const format = renderSelect(
    getChoices(options.format).filter((name) => name !== "fhir" || isFhir),
    isFhir && "fhir",
  );
  const flags = renderInput({ type: "checkbox", checked: options.flags.default });
  const layout = h("div");

  function showLayout() {
    flags.parentElement.hidden = format.value === "fhir";
    const sentences = describeLayout(imputation, format.value, flags.checked);
    setChildren(layout, renderNote(h("strong", "In the file"), renderMessageList(sentences)));
  }

  const form = renderForm(
    () =>
      downloadFile(
        encodePath`/imputations/${imputation.id}/content`,
        `${getDatasetName(dataset).replace(/\.\w+$/, "")}-filled.${EXTENSIONS[format.value] ?? format.value}`,
        { query: { format: format.value, flags: flags.checked } },
      ),
    h(
      "div.toolbar",
      renderField("Format", format),
      renderField("Mark each filled cell", flags),
      h("div.actions", renderSubmitButton("Download")),
    ),
    layout,
  );
  form.addEventListener("input", showLayout);
  showLayout();
  return form;
}

function describeLayout({ draws, outcome }, format, hasFlags) {
  if (format === "fhir") {
    return [
      "NDJSON of new Observations only, each labelled as machine-made, and their Provenance.",
      "No resource of the uploaded file is changed or repeated.",
    ];
  }
  const rowCount = formatInteger(outcome.rows);
  const rowSentences =
    draws === 1
      ? [`The dataset's ${rowCount} rows, in their order.`]
      : [
          `${draws + 1} copies of the table, one below another, as R's \`mice::as.mids\` reads them.`,
          `The first ${rowCount} rows have \`.imp\` = 0: they are the original, with its gaps unfilled.`,
          `\`.imp\` = 1 to ${draws} are the filled copies. \`.id\` is the row's number in every copy.`,
        ];
  const flagSentence =
    format === "xlsx"
      ? "Shaded cells were filled; all others were observed."
      : "Each filled column has a column `NAME_imputed`, which is true where its value was filled.";
  return [...rowSentences, hasFlags ? flagSentence : "Filled cells look like observed ones."];
}
