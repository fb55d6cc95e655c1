// Takes a file, shows how it is read, and stores it once the user agrees.

import { requestJson } from "../../api.js";
import { getQuerySchemas } from "../../contract.js";
import { h, setChildren } from "../../dom.js";
import { splitPointer } from "../../faults.js";
import { buildDatasetLink, navigateTo } from "../../links.js";
import { renderButton, renderForm, renderSubmitButton } from "../../ui/controls.js";
import { createTransferProgress, renderDropZone } from "../../ui/file-input.js";
import { renderBadge, renderMessage } from "../../ui/layout.js";
import { createOptionFields, omitKeys, pickKeys } from "../../ui/options.js";
import { createResultView } from "../../ui/result.js";
import { renderError, renderNote, renderWarnings } from "../../ui/states.js";
import { describeReadOptions, renderPreview } from "./preview.js";

const MAX_NAME_LENGTH = 255;
const SUGGESTIONS = {
  separator: [",", ";", "tab", "|"],
  encoding: ["utf-8", "utf-16", "cp1252", "cp1250", "cp1251", "shift_jis", "gb18030"],
};
const COLUMN_OPTIONS = ["subject", "time", "variable", "value", "unit"];

/**
 * `model` supplies default read options. `appendRoute` adds the file to a dataset, whose own read
 * options then apply, so there is no preview. `buildLink(id)` is the page that follows.
 */
export function renderUploadForm(
  contract,
  pageSignal,
  { buildLink = buildDatasetLink, model, appendRoute } = {},
) {
  const schemas = omitKeys(getQuerySchemas(contract, "post", "/datasets"), "name", "model");
  const outcome = h("div.outcome");
  const dropZone = renderDropZone(appendRoute ? storeFile : previewFile);
  let controller = new AbortController();

  function showOutcome(content) {
    setChildren(outcome, content);
    dropZone.hidden = Boolean(content);
    outcome.querySelector(".primary, button")?.focus({ preventScroll: true });
  }

  /** The service stores nothing of an aborted upload. The list is reloaded in case it had. */
  function cancelUpload() {
    controller.abort();
    navigateTo(location.hash, renderNote("The upload was canceled."));
  }

  /** Resolves to the answer, or to undefined after showing an error or being aborted. */
  async function sendFile(route, file, options, extraQuery, extraButton) {
    controller.abort();
    controller = new AbortController();
    const signal = AbortSignal.any([pageSignal, controller.signal]);
    const buttons = [extraButton, renderButton("Cancel", cancelUpload, "small")];
    const { element, onProgress } = createTransferProgress(file, buttons);
    showOutcome(element);
    try {
      const query = { ...options, model, ...extraQuery };
      return await requestJson("POST", route, { query, file, signal, onProgress });
    } catch (error) {
      if (!signal.aborted) showOutcome(renderReview(file, options, { problem: error }));
    }
  }

  async function previewFile(file, options = {}) {
    const skipButton = renderButton("Skip the preview", () => storeFile(file, options), "small");
    const preview = await sendFile("/previews", file, options, {}, skipButton);
    if (preview) showOutcome(renderReview(file, options, preview));
  }

  async function storeFile(file, options = {}) {
    const name = [...file.name.replace(/\p{Cc}/gu, " ")].slice(0, MAX_NAME_LENGTH).join("");
    const dataset = await sendFile(
      appendRoute ?? "/datasets",
      file,
      options,
      appendRoute ? {} : { name },
    );
    if (dataset) navigateTo(buildLink(dataset.id));
  }

  function renderReview(file, options, preview) {
    const { problem } = preview;
    const askedNames = (problem?.errors ?? []).map(({ pointer }) => splitPointer(pointer).at(-1));
    const shownNames = [...askedNames, ...Object.keys(preview.choices ?? {})];
    const hints = {
      choices: listChoices(preview),
      suggestions: SUGGESTIONS,
      detected: preview.options && describeReadOptions(preview),
    };
    const groups = [pickKeys(schemas, ...shownNames), omitKeys(schemas, ...shownNames)].map(
      (group) => createOptionFields(group, options, hints),
    );
    const readOptions = () => Object.assign({}, ...groups.map((group) => group.readValue()));
    const result = createResultView(readOptions);
    result.begin()(
      problem ? renderProblem(problem) : [renderPreview(preview), renderWarnings(preview.warnings)],
    );
    const form = renderForm(
      () => (appendRoute ? storeFile : previewFile)(file, readOptions()),
      h("h2", h("bdi", file.name), " ", renderBadge("not stored yet", "busy")),
      result.element,
      groups[0].element,
      h("details", h("summary", "Reading options"), groups[1].element),
      h(
        "div.actions",
        problem
          ? renderSubmitButton("Read the file again")
          : [
              renderButton("Store the dataset", () => storeFile(file, readOptions()), "primary"),
              h("button.button", { type: "submit" }, "Read the file again"),
            ],
        renderButton("Choose another file", () => showOutcome(null)),
      ),
    );
    form.addEventListener("input", result.update);
    return form;
  }

  return h("section.card.stack", { "aria-label": "Upload" }, dropZone, outcome);
}

const renderProblem = (problem) =>
  problem.code === "ambiguous_file"
    ? h("div.notice.warning", { role: "alert" }, renderMessage(problem.detail ?? problem.message))
    : renderError(problem);

function listChoices({ choices, columns = [] }) {
  const names = columns.map(({ name }) => name);
  return {
    ...(names.length > 0 && Object.fromEntries(COLUMN_OPTIONS.map((option) => [option, names]))),
    ...choices,
  };
}
