// The form that submits a training job.

import { requestJson } from "../../api.js";
import { getChoices, getProperties } from "../../contract.js";
import { h, setChildren } from "../../dom.js";
import { splitPointer } from "../../faults.js";
import { formatVersionLabel } from "../../format.js";
import { navigateTo, buildRetrainLink, buildVersionLink } from "../../links.js";
import {
  renderButton,
  renderField,
  renderForm,
  renderInput,
  renderSelect,
  renderSubmitButton,
} from "../../ui/controls.js";
import { renderMessage } from "../../ui/layout.js";
import { createOptionFields, omitKeys } from "../../ui/options.js";
import { createRuleSwitches } from "../models/discovered-rules.js";

const METHOD_DESCRIPTIONS = {
  auto: "Matches donors on a blend of linear, neural and tree predictions. Start here.",
  neural: "Tusell's predictive matching with a neural network. Copies donors' values.",
  tree: "Climbs regression trees to find donors. Copies their values as a block.",
  regression: "Linear or logistic regression, with random error.",
  lrehalf: "Regression with half the random error: too narrow for inference.",
};
// These have their own controls; the rest are generated from the schema.
const OWN_PROPERTIES = [
  "method",
  "direction",
  "columns",
  "discover",
  "disabled_rules",
  "discovered_rules",
];

export function renderTrainingForm({ dataset, contract, ruleEditor, baseVersion, models, signal }) {
  const schemas = getProperties(contract, "TrainRequest");
  const name = renderInput({
    required: true,
    value: baseVersion?.name ?? deriveModelName(dataset.name),
    oninput: describeName,
  });
  const nameDescription = h("span");
  const method = renderSelect(getChoices(schemas.method), baseVersion?.method, {
    onchange: describeMethod,
  });
  const direction = renderSelect(getChoices(schemas.direction), baseVersion?.spec.direction);
  const methodDescription = h("span");
  const promote = renderInput({ type: "checkbox" });
  const discover = renderInput({ type: "checkbox", checked: baseVersion?.spec.discover ?? true });
  const ruleSwitches = createRuleSwitches(baseVersion?.spec);
  const settings = createOptionFields(
    omitKeys(getProperties(contract, "ModelSpec"), ...OWN_PROPERTIES),
    baseVersion?.spec,
  );

  /** An existing model's rules must not be dropped unnoticed. */
  function describeName() {
    const model = models.find((item) => item.name === name.value.trim());
    if (!model) return setChildren(nameDescription, "A new model.");
    const latest = model.versions.at(-1);
    const href = buildRetrainLink({ ...latest, dataset: dataset.id });
    setChildren(
      nameDescription,
      `The next version of ${model.name}. `,
      baseVersion?.name !== model.name &&
        h("a", { href }, `Start from the rules of ${formatVersionLabel(latest)}.`),
    );
  }

  function describeMethod() {
    methodDescription.textContent = METHOD_DESCRIPTIONS[method.value] ?? "";
  }

  async function submitTraining() {
    const json = {
      name: name.value.trim(),
      dataset: dataset.id,
      method: method.value,
      direction: direction.value,
      columns: ruleEditor.readValue(),
      promote: promote.checked,
      discover: discover.checked,
      disabled_rules: ruleSwitches.readValue(),
      ...settings.readValue(),
    };
    if (!new RegExp(schemas.name.pattern).test(json.name)) {
      name.ariaInvalid = "true";
      throw new Error(
        "A model's name starts with a letter or digit, and has up to 100 of those, dots, dashes " +
          "or underscores.",
      );
    }
    try {
      navigateTo(
        buildVersionLink(await requestJson("POST", "/models", { json, signal }), "report"),
      );
    } catch (error) {
      const [property, column] = splitPointer(error.errors?.[0]?.pointer ?? "");
      if (property === "columns" && column) {
        error.recoveryControl = renderButton(
          "Edit this column's rules",
          () => ruleEditor.editRule(column),
          "small",
        );
      }
      throw error;
    }
  }

  describeName();
  describeMethod();
  return renderForm(
    submitTraining,
    h(
      "div.fields",
      renderField("Model name", name, nameDescription),
      renderField("Method", method, methodDescription),
      renderField("Direction", direction, renderMessage(schemas.direction.description)),
      renderField("Make it the default", promote, "A model's first version always is."),
      renderField("Discover rules", discover, schemas.discover.description),
    ),
    ruleSwitches.element,
    h("details", h("summary", "Matching settings"), settings.element),
    h("div.actions", renderSubmitButton("Train")),
  );
}

function deriveModelName(filename) {
  const stem = (filename ?? "")
    .replace(/\.\w+$/, "")
    .normalize("NFKD")
    .replace(/\p{M}/gu, "");
  return (
    stem
      .match(/[a-z0-9]+/gi)
      ?.join("-")
      .slice(0, 100) ?? "model"
  );
}
