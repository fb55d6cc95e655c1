// The result for one record: its imputed values, and the explanation of the selected one.

import { renderLegend } from "../../charts/axes.js";
import {
  hasPredictions,
  plotMatchesByDistance,
  plotMatchesByPrediction,
  renderNeighbourhoodSize,
} from "../../charts/matches.js";
import { renderUncertaintyChart } from "../../charts/uncertainty.js";
import { h, generateId, setChildren } from "../../dom.js";
import { createFieldNamer, formatValue, formatCount, formatInteger } from "../../format.js";
import { createCodeSamples } from "../../ui/code.js";
import { renderRadioGroup } from "../../ui/controls.js";
import { renderCard, renderFacts, renderName, renderMessage } from "../../ui/layout.js";
import { renderPagedList } from "../../ui/paged-list.js";
import { renderNote, renderWarnings } from "../../ui/states.js";

const STOP_REASONS = {
  chi_square: "The chi-square rule closed the neighbourhood: further matches were too unlike.",
  k_max: "Every match passed the chi-square rule, so the neighbourhood is as large as it may be.",
  donors_exhausted: "The neighbourhood holds every donor that there is for this field.",
  leaves: "The neighbourhood is the donors that share this record's leaves in the trees.",
  climbed: "Too few donors shared this record's leaves, so the trees were climbed to find more.",
  model: "This value comes from the fitted model, with no donor.",
  rule: "This value follows from a column rule, with no donor.",
};
const VIEWS = { "By distance": plotMatchesByDistance, "By prediction": plotMatchesByPrediction };

export function renderFilledRecord({ seed, results: [result] }, version, canSeeDonors) {
  const [values, explanations] = [result.record, result.explain].map(
    (byName) => new Map(Object.entries(byName ?? {})),
  );
  const getFieldName = createFieldNamer(version.fields);
  const filledFields = version.fields
    .filter(({ name }) => explanations.has(name))
    .map(({ name, type }) => ({
      name: getFieldName(name),
      type,
      value: values.get(name),
      explanation: explanations.get(name),
    }));
  const imputableNames = new Set(
    version.fields.filter((field) => field.role === "impute").map((field) => field.name),
  );
  const unfilled = Object.entries(result.unfilled)
    .filter(([name]) => imputableNames.has(name))
    .map(([name, reason]) => `'${name}' was not filled. ${reason}`);
  return h(
    "div.stack",
    renderWarnings([...result.warnings, ...unfilled]),
    filledFields.length
      ? renderFieldExplorer(filledFields, seed, (field) =>
          renderExplanation(field, version.spec, canSeeDonors),
        )
      : renderCard("Nothing was filled", "The record has no gap that this model can fill."),
    h(
      "details.card",
      h("summary", "The completed record as JSON"),
      createCodeSamples({ JSON: JSON.stringify(result.record, null, 2) }).element,
    ),
  );
}

function renderFieldExplorer(filledFields, seed, renderDetail) {
  const groupName = generateId();
  const detail = h("div.detail");
  let selectedField = filledFields[0];

  function selectField(field) {
    selectedField = field;
    setChildren(detail, renderDetail(field));
  }

  const renderRow = (field) =>
    h(
      "label.filled-value",
      h("input.unseen", {
        type: "radio",
        name: groupName,
        checked: field === selectedField,
        "aria-label": `${field.name}: ${field.value}`,
        onchange: () => selectField(field),
      }),
      h(
        "span",
        renderName(field.name),
        h("strong.clipped", { title: String(field.value) }, formatValue(field.value, 6)),
      ),
      renderUncertaintyChart(field.value, field.explanation, field.type),
    );
  const renderItems = (items) =>
    h(
      "div.filled-values",
      { role: "radiogroup", "aria-label": "Filled values" },
      items.map(renderRow),
    );

  selectField(selectedField);
  return h(
    "div.pair.level",
    renderCard(
      "Filled values",
      `${formatCount(filledFields.length, "gap")} filled with seed ${seed}. Choose one.`,
      renderLegend(
        ["dot.filled", "Filled value"],
        ["tick", "Best guess"],
        ["observed", "90% interval"],
      ),
      renderPagedList(filledFields, renderItems, { initialCount: 100 }),
    ),
    detail,
  );
}

function renderExplanation(filledField, spec, canSeeDonors) {
  const { matches, stopped, neighbourhood, distance, donor_row, predicted } =
    filledField.explanation;
  const donor = matches?.find(({ row }) => row === donor_row);
  const isOffPlot = donor_row != null && matches?.length > 0 && !donor;
  const properties = [
    ["Neighbourhood", neighbourhood > 0 && formatCount(neighbourhood, "donor")],
    ["Donor", donor_row && `Row ${formatInteger(donor_row)}`],
    ["Donor's value", donor && formatValue(donor.value)],
    [isOffPlot ? "Nearest match" : "Distance", distance != null && formatValue(distance, 3)],
    ["Best guess", predicted != null && formatValue(predicted)],
  ];
  return renderCard(
    `How ${filledField.name} was filled`,
    STOP_REASONS[stopped],
    h(
      "div.stack",
      renderFacts(properties),
      matches?.length > 0 && renderMatchesPlot(filledField),
      donor &&
        donor.value !== filledField.value &&
        h("small", "The donor's value was adjusted to this record, not copied."),
      isOffPlot &&
        h(
          "small",
          "The donor is not plotted: it shares a leaf of the model's forest with this record, and " +
            "such rows may donate beside the matches.",
        ),
      !canSeeDonors &&
        ["chi_square", "k_max"].includes(stopped) &&
        renderNeighbourhoodSize(neighbourhood, spec.k_max),
      !canSeeDonors &&
        neighbourhood > 0 &&
        renderNote(
          renderMessage(
            "The matches are rows of the dataset, so plotting them needs a key with the scope `train`.",
          ),
        ),
    ),
  );
}

function renderMatchesPlot(filledField) {
  const plot = h("div", plotMatchesByDistance(filledField));
  const showView = (view) => setChildren(plot, VIEWS[view](filledField));
  const views =
    hasPredictions(filledField.explanation) &&
    renderRadioGroup("View", Object.keys(VIEWS), showView);
  return h("div.views", views, plot);
}
