// Form fields generated from OpenAPI schemas.

import { getChoices, getVariants, isSpecified } from "../contract.js";
import { h, generateId } from "../dom.js";
import { formatLabel } from "../format.js";
import { parseList, parseNumber, formatList } from "../value-parsing.js";
import { renderField, renderInput, renderSelect } from "./controls.js";
import { renderMessage } from "./layout.js";

const TRUTH_CHOICES = [
  [true, "yes"],
  [false, "no"],
];

/**
 * `readValue()` returns the values by option name, with undefined for an empty control. By name,
 * `choices` replaces free text, `suggestions` accompanies it, and `detected` describes an unset one.
 */
export function createOptionFields(schemas, values = {}, { choices, suggestions, detected } = {}) {
  const options = Object.entries(schemas).map(([name, schema]) => {
    const value = values[name] === schema.default ? undefined : values[name];
    const option = createControl(schema, value, {
      choices: choices?.[name] ?? getChoices(schema),
      detected: value === undefined ? detected?.[name] : undefined,
    });
    option.control.dataset.pointer = `/${name}`;
    const hint = [renderMessage(schema.description ?? ""), option.hint];
    const field = renderField(formatLabel(name), option.control, hint);
    if (suggestions?.[name]) field.append(attachSuggestions(option.control, suggestions[name]));
    return { name, field, readValue: option.readValue };
  });
  return {
    element:
      options.length > 0 &&
      h(
        "div.fields",
        options.map(({ field }) => field),
      ),
    readValue: () => Object.fromEntries(options.map(({ name, readValue }) => [name, readValue()])),
  };
}

/** Returns the element that holds the suggestions, which must be in the document. */
export function attachSuggestions(control, values) {
  const id = generateId();
  control.setAttribute("list", id);
  return h(
    "datalist",
    { id },
    values.map((value) => h("option", { value: String(value) })),
  );
}

function createControl(schema, value, { choices, detected }) {
  const types = getVariants(schema).map(({ type }) => type);
  if (typeof schema.default === "boolean") {
    const control = renderInput({ type: "checkbox", checked: value ?? schema.default });
    return { control, readValue: () => control.checked };
  }
  if (choices || types[0] === "boolean") {
    const items = choices ?? TRUTH_CHOICES;
    const control = renderSelect(
      [["", detected ? `${detected} (detected)` : "Not set"], ...items],
      value,
    );
    return { control, readValue: () => [items[control.selectedIndex - 1]].flat()[0] };
  }
  if (types[0] === "array") {
    // An empty list is shown as `[]` where it differs from the default, as for `predictors`.
    const text = isSpecified(value, schema) ? formatList(value) || "[]" : "";
    const control = renderInput({ class: "list", value: text });
    const toItem = getVariants(schema)[0].items.type === "string" ? String : (item) => item;
    const readValue = () =>
      control.value.trim() ? parseList(control.value).map(toItem) : undefined;
    return { control, readValue, hint: " Separate them with commas." };
  }
  const control = renderInput({
    value,
    placeholder: detected ? `${detected} (detected)` : schema.default,
  });
  const parseText = types.every((type) => type === "string") ? String : parseNumber;
  return {
    control,
    readValue: () => (control.value === "" ? undefined : parseText(control.value)),
  };
}

export const omitKeys = (object, ...names) =>
  Object.fromEntries(Object.entries(object).filter(([name]) => !names.includes(name)));
export const pickKeys = (object, ...names) =>
  Object.fromEntries(Object.entries(object).filter(([name]) => names.includes(name)));
