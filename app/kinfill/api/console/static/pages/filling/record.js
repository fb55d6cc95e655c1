// Imputes one record from a form, and displays the equivalent request as code.

import { requestJson } from "../../api.js";
import { h } from "../../dom.js";
import { buildPointer } from "../../faults.js";
import { formatVersionLabel } from "../../format.js";
import { buildImputeSnippets } from "../../snippets.js";
import { parseCell, parseNumber } from "../../value-parsing.js";
import { createCodeSamples } from "../../ui/code.js";
import {
  notifyEdit,
  renderButton,
  renderField,
  renderForm,
  renderInput,
  renderSubmitButton,
} from "../../ui/controls.js";
import { renderCard, renderName, renderMessage } from "../../ui/layout.js";
import { attachSuggestions } from "../../ui/options.js";
import { renderPagedList } from "../../ui/paged-list.js";
import { createResultView } from "../../ui/result.js";
import { renderEmptyState } from "../../ui/states.js";
import { renderModeSelect } from "./modes.js";
import { renderFilledRecord } from "./record-result.js";

const MAX_COMPACT_NAME_LENGTH = 24;
const PLACEHOLDERS = { date: "YYYY-MM-DD", boolean: "true or false" };

// Input text, keyed by model and field, so that a record persists across versions.
const drafts = new Map();

export function renderRecordTab({ version, hasTrainScope, signal }) {
  if (!drafts.has(version.name)) drafts.set(version.name, new Map());
  const inputTexts = drafts.get(version.name);
  const fields = version.fields.filter(({ role }) =>
    ["impute", "predictor", "time"].includes(role),
  );
  const inputs = new Map();
  const mode = renderModeSelect("draw");
  const seed = renderInput({
    inputmode: "numeric",
    placeholder: "random",
    "data-pointer": "/seed",
  });
  const result = createResultView(buildRequest, renderNoResult());
  const code = createCodeSamples(buildImputeSnippets(buildRequest()));
  let resultSeed;

  function buildRequest() {
    const entries = fields
      .filter(({ name }) => inputTexts.get(name)?.trim())
      .map((field) => [field.name, parseCell(inputTexts.get(field.name), field)]);
    return {
      model: formatVersionLabel(version),
      records: [Object.fromEntries(entries)],
      mode: mode.value,
      ...(seed.value.trim() && { seed: parseNumber(seed.value.trim()) }),
    };
  }

  /** While the result is current, the code has its seed, and so returns it. */
  function updateOutputs() {
    result.update();
    const request = { ...buildRequest(), ...(result.isCurrent() && { seed: resultSeed }) };
    code.showSamples(buildImputeSnippets(request));
  }

  function renderRecordField({ name, type, levels, label, unit }) {
    const input = renderInput({
      value: inputTexts.get(name),
      placeholder: unit ?? PLACEHOLDERS[type] ?? type,
      "data-pointer": buildPointer("records", 0, name),
      oninput: () => inputTexts.set(name, input.value),
    });
    inputs.set(name, input);
    const field = renderField([renderName(name), label && h("small", label)], input);
    if (levels) field.append(attachSuggestions(input, levels));
    return field;
  }

  async function fillRecord() {
    const json = { ...buildRequest(), explain: true, reveal_donors: hasTrainScope };
    const showResult = result.begin();
    try {
      const response = await requestJson("POST", "/impute", { json, signal });
      resultSeed = response.seed;
      showResult(renderFilledRecord(response, version, hasTrainScope));
    } catch (error) {
      result.clear();
      throw error;
    } finally {
      updateOutputs();
    }
    const heading = result.element.querySelector("h2");
    heading.tabIndex = -1;
    heading.focus({ preventScroll: true });
    if (result.element.getBoundingClientRect().top > innerHeight / 2)
      result.element.scrollIntoView();
  }

  function clearRecord() {
    inputTexts.clear();
    for (const control of inputs.values()) control.value = "";
    result.clear();
    notifyEdit(form);
  }

  const hasLongNames = fields.some(({ name }) => name.length > MAX_COMPACT_NAME_LENGTH);
  const renderItems = (items) =>
    h(
      hasLongNames ? "div.fields.record" : "div.fields.record.compact",
      items.map(renderRecordField),
    );
  const form = renderForm(
    fillRecord,
    renderPagedList(fields, renderItems, {
      initialCount: 48,
      getName: ({ name }) => name,
      noun: "field",
    }),
    h(
      "div.toolbar",
      renderField("Fill with", mode),
      renderField("Seed", seed),
      h("div.actions", renderButton("Clear", clearRecord), renderSubmitButton("Fill the gaps")),
    ),
  );
  form.addEventListener("input", updateOutputs);
  return [
    renderCard("Record", "Type what you know. Whatever you leave empty is filled.", form),
    result.element,
    renderCard(
      "Make this call from code",
      renderMessage("Put your key in the variable `KINFILL_KEY` first."),
      code.element,
    ),
  ];
}

const renderNoResult = () =>
  h(
    "section.card",
    renderEmptyState(
      h("h2", "Nothing filled yet"),
      "Each filled value will appear here with its 90% interval and the matches behind it.",
    ),
  );
