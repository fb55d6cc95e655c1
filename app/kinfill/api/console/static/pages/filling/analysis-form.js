// The form that builds the body of `POST /analyses`.

import { getChoices, getProperties } from "../../contract.js";
import { h } from "../../dom.js";
import { parseNumber } from "../../value-parsing.js";
import {
  renderField,
  renderForm,
  renderInput,
  renderSelect,
  renderSubmitButton,
} from "../../ui/controls.js";

const OPTION_FAMILIES = {
  terms: ["linear", "logistic", "poisson", "cox"],
  event: ["cox"],
  strata: ["cox"],
  offset: ["poisson"],
  eventLevel: ["logistic", "cox"],
  reference: ["linear", "logistic", "poisson", "cox"],
  group: ["linear"],
  slopes: ["linear"],
};

/** Splits at each `separator` that is outside brackets and quotes. */
function splitText(text, separator) {
  const parts = [""];
  let depth = 0;
  for (const [token] of text.matchAll(/'[^']*'|"[^"]*"|`[^`]*`|[^]/g)) {
    if (token === "(" || token === "[") depth += 1;
    if (token === ")" || token === "]") depth -= 1;
    if (token === separator && depth === 0) parts.push("");
    else parts[parts.length - 1] += token;
  }
  return parts.map((part) => part.trim()).filter(Boolean);
}

/** `imputations` is a list of `[id, text]`. */
export function renderAnalysisForm(imputations, columnNames, contract, startAnalysis) {
  const optionalColumns = [["", "None"], ...columnNames];
  const families = getChoices(getProperties(contract, "AnalysisRequest").family);
  const controls = {};
  const add = (name, label, control, hint) => renderField(label, (controls[name] = control), hint);
  const addText = (name, label, hint) => add(name, label, renderInput(), hint);
  const getText = (name) => (controls[name].disabled ? "" : controls[name].value.trim());
  const getList = (name) => splitText(getText(name), ",");

  function showOptions() {
    for (const [name, optionFamilies] of Object.entries(OPTION_FAMILIES)) {
      const isUnused = !optionFamilies.includes(controls.family.value);
      controls[name].disabled = controls[name].parentElement.hidden = isUnused;
    }
  }

  function buildRequest() {
    const parseTerm = (term) =>
      term.includes(":") && !columnNames.includes(term) ? splitText(term, ":") : term;
    return {
      imputation: getText("imputation"),
      family: getText("family"),
      outcome: controls.outcome.value,
      terms: getList("terms").map(parseTerm),
      event: getText("event") || null,
      strata: getList("strata"),
      offset: getText("offset") || null,
      event_level: getText("eventLevel") || null,
      reference: Object.fromEntries(
        getList("reference").map((pair) => [...splitText(pair, "="), ""]),
      ),
      random: getText("group") ? { group: controls.group.value, slopes: getList("slopes") } : null,
      tipping_point: getText("shifted")
        ? {
            column: controls.shifted.value,
            where: getText("where") || null,
            deltas: getList("deltas").map(parseNumber),
            term: getText("term"),
          }
        : null,
    };
  }

  const form = renderForm(
    () => startAnalysis(buildRequest()),
    h(
      "div.fields",
      add("imputation", "Imputation", renderSelect(imputations)),
      add("family", "Family", renderSelect(families, "linear", { onchange: showOptions })),
      add("outcome", "Outcome", renderSelect(columnNames), "For cox, the follow-up time."),
      addText("terms", "Terms", "Such as: age, arm, age:arm, log(bili)"),
      addText("event", "Event", "A binary column, or a condition such as status == 2."),
      addText("strata", "Strata", "Columns, separated by commas."),
      addText("offset", "Offset", "Such as log(years)."),
      addText("eventLevel", "Event level", "Needed if the levels have no known order."),
      addText("reference", "Reference levels", "Such as arm=placebo."),
      add("group", "Random intercept", renderSelect(optionalColumns), "Makes it a mixed model."),
      addText("slopes", "Random slopes", "Columns, separated by commas."),
    ),
    h(
      "details",
      h("summary", "Tipping point"),
      h(
        "div.fields",
        add("shifted", "Shifted column", renderSelect(optionalColumns)),
        addText("where", "Shifted rows", "Such as arm == 'active'. All by default."),
        addText("deltas", "Deltas", "Such as 0, -1, -2. Log-odds for a binary column."),
        addText("term", "Coefficient", "Such as arm[active]."),
      ),
    ),
    h("div.actions", renderSubmitButton("Run the analysis")),
  );
  showOptions();
  return form;
}
