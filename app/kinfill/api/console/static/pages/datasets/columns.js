// The table of a dataset's columns, in which their rules are edited.

import { getChoices, getProperties, isSpecified } from "../../contract.js";
import { h, setChildren } from "../../dom.js";
import { formatValue, formatCount, formatPercent } from "../../format.js";
import { formatBounds, formatList, parseBounds, parseList } from "../../value-parsing.js";
import { renderButton, renderInput, renderSelect } from "../../ui/controls.js";
import { openDialog } from "../../ui/dialog.js";
import { renderName, renderTable } from "../../ui/layout.js";
import { renderPagedList } from "../../ui/paged-list.js";
import { createOptionFields, omitKeys } from "../../ui/options.js";
import { listRuleTargets } from "./long-table.js";

const INLINE_PROPERTIES = ["type", "role", "missing"];

// Unsubmitted rules, keyed by dataset and base version, so that they persist across navigation.
const drafts = new Map();

/**
 * `readValue()` returns a training request's `columns`. `editRule(name)` opens a dialog.
 * `onChange` is called after each edit.
 */
export function createRuleEditor(dataset, contract, baseVersion, onChange) {
  const schemas = getProperties(contract, "ColumnRule");
  const targets = listRuleTargets(dataset);
  const draftKey = `${dataset.id} ${baseVersion?.name} ${baseVersion?.version} ${baseVersion?.created_at}`;
  // A Map, as a column may be named `__proto__`.
  const rules = drafts.get(draftKey) ?? new Map();
  const getRule = (name) => rules.get(name) ?? {};

  function updateRule(name, properties) {
    const specified = Object.entries({ ...getRule(name), ...properties }).filter(
      ([property, value]) => isSpecified(value, schemas[property]),
    );
    if (specified.length) rules.set(name, Object.fromEntries(specified));
    else rules.delete(name);
  }

  /** The table shows only some columns at a time, so those with rules are also named here. */
  function showSummary() {
    const names = [...rules.keys()].map((name) => `'${name}'`).join(", ");
    setChildren(summary, names !== "" && `With rules: ${names}`);
  }

  function handleEdit() {
    showSummary();
    onChange();
  }

  function openRuleDialog(properties, { name, levels: observedLevels }, onApply) {
    const rule = getRule(name);
    const levels = rule.levels ?? (rule.type === "ordinal" ? observedLevels : null);
    const fields = createOptionFields(properties, {
      ...rule,
      levels,
      min: formatBounds(rule.min),
      max: formatBounds(rule.max),
    });
    const names = targets.map((column) => column.name);
    const onConfirm = () => {
      const { min, max, ...others } = fields.readValue();
      onApply({ ...others, min: parseBounds(min, names), max: parseBounds(max, names) });
    };
    openDialog({ title: `Rules for ${name}`, content: fields.element, action: "Apply", onConfirm });
  }

  function editRule(name) {
    openRuleDialog(
      schemas,
      targets.find((column) => column.name === name) ?? { name },
      (properties) => {
        updateRule(name, properties);
        showTable();
        handleEdit();
      },
    );
  }

  function renderRow(column) {
    const { name } = column;
    const moreButton = renderButton(
      "",
      () => openRuleDialog(omitKeys(schemas, ...INLINE_PROPERTIES), column, updateRow),
      "small",
    );

    function updateRow(properties) {
      updateRule(name, properties);
      showRuleCount();
      handleEdit();
    }

    function showRuleCount() {
      const extraRuleCount = Object.keys(omitKeys(getRule(name), ...INLINE_PROPERTIES)).length;
      moreButton.textContent = extraRuleCount ? formatCount(extraRuleCount, "rule") : "More";
      moreButton.ariaLabel = `${moreButton.textContent} for ${name}`;
      moreButton.classList.toggle("changed", extraRuleCount > 0);
    }

    function renderRuleSelect(property, inferredValue) {
      const options = [["", `${inferredValue} (guess)`], ...getChoices(schemas[property])];
      return renderSelect(options, getRule(name)[property], {
        class: "rule",
        "aria-label": `${property} of ${name}`,
        onchange: ({ target }) => updateRow({ [property]: target.value }),
      });
    }

    showRuleCount();
    return [
      [
        renderName(name),
        h("small.clipped", { title: describeColumn(column) }, describeColumn(column)),
      ],
      h(
        "span.share",
        h("meter", { value: column.missing / column.rowCount, "aria-hidden": "true" }),
        formatPercent(column.missing / column.rowCount),
      ),
      renderRuleSelect("type", column.type),
      renderRuleSelect(
        "role",
        column.role ?? (column.identifier ? "id" : column.isCovariate ? "not filled" : "impute"),
      ),
      renderInput({
        class: "rule",
        "aria-label": `missing codes of ${name}`,
        value: formatList(getRule(name).missing ?? []),
        placeholder: formatList(column.missing_codes) || "none",
        oninput: ({ target }) => updateRow({ missing: parseList(target.value) }),
      }),
      moreButton,
    ];
  }

  if (!drafts.has(draftKey)) {
    drafts.set(draftKey, rules);
    const baseRules = new Map(Object.entries(baseVersion?.spec.columns ?? {}));
    for (const { name } of [...dataset.columns, ...targets]) updateRule(name, baseRules.get(name));
  }
  const headings = ["Column", "Missing", "Type", "Role", "Missing codes, such as -9, 999", ""];
  const renderItems = (columns) => h("div.columns", renderTable(headings, columns.map(renderRow)));
  const [table, summary] = [h("div"), h("small.outcome")];
  const showTable = () =>
    setChildren(
      table,
      renderPagedList(targets, renderItems, {
        initialCount: 12,
        getName: ({ name, label }) => `${name} ${label ?? ""}`,
      }),
    );
  showTable();
  showSummary();
  return {
    element: h("div.stack", table, summary),
    editRule,
    readValue: () => Object.fromEntries(rules),
  };
}

function describeColumn({ label, levels, min, max, identifier, type }) {
  const range = min != null && `${formatValue(min)} to ${formatValue(max)}`;
  const values = levels?.slice(0, 20).join(", ") || range || (identifier && "identifier");
  return [label, values].filter(Boolean).join(" · ") || type;
}
