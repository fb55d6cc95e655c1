// Fills a whole dataset, and lists the version's imputations.

import { getJson, getAllPages, encodePath, requestJson } from "../../api.js";
import { loadContract, getProperties } from "../../contract.js";
import { h, setChildren } from "../../dom.js";
import { formatCount, formatTimestamp, formatVersionLabel } from "../../format.js";
import {
  renderButton,
  renderField,
  renderForm,
  renderInput,
  renderSelect,
  renderSubmitButton,
} from "../../ui/controls.js";
import { openDeleteDialog } from "../../ui/dialog.js";
import { hasActiveJob, isActive, watchJob } from "../../ui/job.js";
import { renderCard, renderMessage, renderStatusBadge, renderTable } from "../../ui/layout.js";
import { loadLiveResource } from "../../ui/live.js";
import { pickKeys } from "../../ui/options.js";
import { renderPagedList } from "../../ui/paged-list.js";
import { renderEmptyState, renderLoading, renderError } from "../../ui/states.js";
import { getDatasetName } from "../datasets/datasets.js";
import { renderOutcome } from "./imputation-outcome.js";
import { renderModeSelect } from "./modes.js";
import { getReport } from "../models/report.js";

export async function renderTableTab({ version, signal }) {
  const model = formatVersionLabel(version);
  const loadImputations = async () =>
    (await getAllPages("/imputations", { signal })).filter((item) => item.model === model);
  const [datasets, imputations, report, contract] = await Promise.all([
    getAllPages("/datasets", { signal }),
    loadLiveResource(loadImputations, hasActiveJob, signal),
    getReport(version, signal),
    loadContract(),
  ]);
  if (!datasets.length) {
    const uploadLink = h("a.button.primary", { href: "#/datasets" }, "Upload a table");
    return h(
      "section.card",
      renderEmptyState(h("h2", "No table to fill"), "None is stored now.", uploadLink),
    );
  }
  const names = new Map(datasets.map((dataset) => [dataset.id, getDatasetName(dataset)]));
  const getName = ({ dataset }) => names.get(dataset) ?? dataset;
  const current = h("div.outcome");
  let watchController = new AbortController();

  async function openImputation(summary) {
    watchController.abort();
    watchController = new AbortController();
    const watchSignal = AbortSignal.any([signal, watchController.signal]);
    const description = describeImputation(summary, getName(summary));
    const showContent = (title, content) =>
      setChildren(current, renderCard(title, description, content));
    try {
      if (isActive(summary.job)) {
        const { element, finished } = watchJob(summary.job, watchSignal);
        showContent("Filling", element);
        await finished;
      }
      showContent("Result", renderLoading());
      const [imputation, dataset] = await Promise.all(
        [encodePath`/imputations/${summary.id}`, encodePath`/datasets/${summary.dataset}`].map(
          (route) => getJson(route, { signal: watchSignal }),
        ),
      );
      const request = pickKeys(imputation, "dataset", "mode", "draws", "seed", "compatible_with");
      const fillAnyway = () => startImputation({ ...request, on_drift: "warn" });
      showContent(
        imputation.outcome ? "Completed table" : "Not filled",
        [
          renderOutcome({ imputation, dataset, fields: version.fields, contract, fillAnyway }),
          h(
            "div.actions.end",
            renderButton("Delete this table", () => confirmDeletion(summary), "small"),
          ),
        ],
      );
    } catch (error) {
      if (!watchSignal.aborted) showContent("Result", renderError(error));
    }
  }

  function confirmDeletion({ id }) {
    const consequence = "Its analyses go with it. The dataset and the model stay.";
    openDeleteDialog("this filled table", consequence, async () => {
      await requestJson("DELETE", encodePath`/imputations/${id}`, { signal });
      setChildren(current, h("p", { role: "status" }, "The filled table was deleted."));
      await imputations.reload();
    });
  }

  async function startImputation(json) {
    openImputation(await requestJson("POST", "/imputations", { json: { model, ...json }, signal }));
    await imputations.reload();
  }

  if (imputations.value.length) openImputation(imputations.value[0]);
  return [
    renderCard(
      "Fill a table",
      "Every gap in a stored dataset is filled. Observed cells stay as they are.",
      renderImputationForm({ datasets, version, report, contract, startImputation }),
    ),
    current,
    imputations.render(
      (items) => items.length > 0 && renderHistory(items, getName, openImputation),
    ),
  ];
}

function renderImputationForm({ datasets, version, report, contract, startImputation }) {
  const { minimum: min, maximum: max } = getProperties(contract, "ImputationRequest").draws;
  // Appending keeps a dataset's name, so the name alone is ambiguous.
  const describeDataset = (item) =>
    `${getDatasetName(item)} · ${formatCount(item.rows, "row")} · ${formatTimestamp(item.created_at)}`;
  const dataset = renderSelect(
    datasets.map((item) => [item.id, describeDataset(item)]),
    version.dataset,
  );
  const mode = renderModeSelect("draw");
  const draws = renderInput({ type: "number", min, max, value: 1, required: true });
  const seed = renderInput({
    inputmode: "numeric",
    placeholder: "random",
    "data-pointer": "/seed",
  });
  const onDrift = renderSelect([
    ["fail", "Do not fill"],
    ["warn", "Fill, with a warning"],
  ]);
  const drawsHint = h("span");
  const unfitWarning = h(
    "div.notice.warning",
    { role: "status" },
    renderMessage(
      `Draws of the method \`${version.method}\` vary too little, so pooled intervals can be too ` +
        "narrow. For inference, train a version with `auto` or `regression`.",
    ),
  );

  function showConsequences() {
    draws.disabled = mode.value === "best";
    if (draws.disabled) draws.value = 1;
    drawsHint.textContent = draws.disabled
      ? "There is only one best guess."
      : "Several, for multiple imputation.";
    unfitWarning.hidden = report.fit_for_inference || !(draws.valueAsNumber > 1);
  }

  const form = renderForm(
    () =>
      startImputation({
        dataset: dataset.value,
        mode: mode.value,
        draws: draws.valueAsNumber,
        seed: seed.value.trim() || null,
        on_drift: onDrift.value,
      }),
    h(
      "div.fields",
      renderField("Dataset", dataset, "Any table with this model's columns."),
      renderField("Fill with", mode, "Best guesses are not for inference."),
      renderField("Draws", draws, drawsHint),
      renderField("Seed", seed, "The same seed gives the same table."),
      renderField(
        "If a column is incompatible",
        onDrift,
        "In another unit or coding than in training.",
      ),
    ),
    unfitWarning,
    h("div.actions", renderSubmitButton("Fill the table")),
  );
  form.addEventListener("input", showConsequences);
  showConsequences();
  return form;
}

const describeImputation = ({ draws, mode, seed }, name) =>
  `${name} · ${mode === "best" ? "best guesses" : formatCount(draws, "draw")} · seed ${seed}`;

function renderHistory(imputations, getName, openImputation) {
  const renderItems = (items) =>
    renderTable(
      ["Table", "Status", "Started", ""],
      items.map((item) => [
        describeImputation(item, getName(item)),
        renderStatusBadge(item.job.status),
        formatTimestamp(item.created_at),
        h(
          "div.actions.end",
          renderButton("Open", () => openImputation(item), "small"),
        ),
      ]),
    );
  return renderCard(
    "Filled with this version",
    null,
    renderPagedList(imputations, renderItems, { initialCount: 8 }),
  );
}
