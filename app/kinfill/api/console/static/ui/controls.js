// Buttons, fields and forms.

import { h, generateId, setChildren } from "../dom.js";
import { renderError } from "./states.js";

export function renderButton(text, onclick, ...classes) {
  return h(["button.button", ...classes].join("."), { type: "button", onclick }, text);
}

export const renderSubmitButton = (text) => h("button.button.primary", { type: "submit" }, text);

/** The value may be patient data, so autocompletion and spell checking are disabled. */
export const renderInput = (attributes) =>
  h("input", { autocomplete: "off", autocapitalize: "off", spellcheck: "false", ...attributes });

/** An option is a value, or `[value, text]`. */
export function renderSelect(options, selectedValue, attributes = {}) {
  return h(
    "select",
    attributes,
    options.map((option) => {
      const [value, text] = Array.isArray(option) ? option : [option, option];
      return h("option", { value: String(value), selected: value === selectedValue }, String(text));
    }),
  );
}

export function renderField(label, control, hint) {
  control.id = generateId();
  const hintId = hint && generateId();
  if (hint) control.setAttribute("aria-describedby", hintId);
  return h(
    control.type === "checkbox" ? "div.field.check" : "div.field",
    h("label", { for: control.id }, label),
    control,
    hint && h("small", { id: hintId }, hint),
  );
}

/** A horizontal radio group. */
export function renderRadioGroup(label, choices, onSelect, initialChoice = choices[0]) {
  const name = generateId();
  const renderChoice = (text) =>
    h(
      "label",
      h("input", {
        type: "radio",
        name,
        checked: text === initialChoice,
        onchange: () => onSelect(text),
      }),
      text,
    );
  return h("div.switcher", { role: "radiogroup", "aria-label": label }, choices.map(renderChoice));
}

/**
 * Ignores submissions while `handleSubmit` is pending. An error that it throws is displayed until
 * the next edit, and marks the controls whose `data-pointer` it names.
 */
export function renderForm(handleSubmit, ...content) {
  const errorOutput = h("div.outcome");
  const element = h("form.stack", { onsubmit, oninput: clearError }, content, errorOutput);

  function clearError() {
    setChildren(errorOutput);
    for (const control of element.querySelectorAll("[aria-invalid]")) control.ariaInvalid = null;
  }

  function showError(error) {
    setChildren(errorOutput, renderError(error));
    errorOutput.scrollIntoView({ block: "nearest" });
    for (const control of element.querySelectorAll("[data-pointer]")) {
      const isNamed = ({ pointer }) => `${pointer}/`.startsWith(`${control.dataset.pointer}/`);
      if (error.errors?.some(isNamed)) control.ariaInvalid = "true";
    }
  }

  async function onsubmit(event) {
    event.preventDefault();
    if (element.ariaBusy === "true") return;
    element.ariaBusy = "true";
    clearError();
    try {
      await handleSubmit();
    } catch (error) {
      showError(error);
    } finally {
      element.ariaBusy = null;
    }
  }
  return element;
}

/** Has the effect of an edit on `form`, after a change that fires no `input` event inside it. */
export const notifyEdit = (form) => form.dispatchEvent(new Event("input"));
