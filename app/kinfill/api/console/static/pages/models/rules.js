// A version's spec, and the JSON Schema of its record.

import { encodePath } from "../../api.js";
import { getProperties, isSpecified, loadContract } from "../../contract.js";
import { h } from "../../dom.js";
import { formatLabel } from "../../format.js";
import { formatBounds, formatList } from "../../value-parsing.js";
import { renderForm, renderSubmitButton } from "../../ui/controls.js";
import { downloadFile } from "../../ui/download.js";
import { renderCard, renderFacts, renderName, renderTable } from "../../ui/layout.js";
import { omitKeys } from "../../ui/options.js";
import { renderPagedList } from "../../ui/paged-list.js";
import { renderDiscoveredRules } from "./discovered-rules.js";

export async function renderRulesTab({ version, hasTrainScope, signal }) {
  const schemas = getProperties(await loadContract(), "ColumnRule");
  const rules = Object.entries(version.spec.columns)
    .map(([name, rule]) => [
      name,
      Object.entries(rule).filter(([property, value]) => isSpecified(value, schemas[property])),
    ])
    .filter(([, properties]) => properties.length);
  const settings = Object.entries(omitKeys(version.spec, "columns", "discovered_rules"));
  return [
    renderCard(
      "Declared rules",
      rules.length ? "A new version starts from these." : "None. Types and roles were inferred.",
      rules.length > 0 && renderRuleList(rules),
    ),
    hasTrainScope && renderDiscoveredRules(version),
    renderCard(
      "Settings",
      null,
      renderFacts(settings.map(([name, value]) => [formatLabel(name), formatSetting(value)])),
    ),
    version.fields && renderFieldsCard(version, signal),
  ];
}

function renderRuleList(rules) {
  const renderProperty = ([property, value]) => {
    const text = ["min", "max"].includes(property) ? formatBounds(value) : formatSetting(value);
    return h("div", `${formatLabel(property)}: `, h("code", String(text)));
  };
  const renderItems = (items) =>
    renderTable(
      ["Column", "Rules"],
      items.map(([name, properties]) => [renderName(name), properties.map(renderProperty)]),
    );
  return renderPagedList(rules, renderItems, { initialCount: 20, getName: ([name]) => name });
}

function formatSetting(value) {
  if (Array.isArray(value)) return formatList(value) || "none";
  return typeof value === "boolean" ? (value ? "yes" : "no") : String(value);
}

function renderFieldsCard({ name, version, fields }, signal) {
  const renderItems = (items) =>
    renderTable(
      ["Field", "Type", "Role"],
      items.map((field) => [renderName(field.name), field.type, field.role]),
    );
  const route = encodePath`/models/${name}/versions/${version}/schema`;
  return renderCard(
    "Fields",
    "A record's JSON Schema describes them to a generator of types, such as TypeScript's.",
    renderPagedList(fields, renderItems, { initialCount: 12, getName: (field) => field.name }),
    renderForm(
      () => downloadFile(route, `${name}.schema.json`, { signal }),
      h("div.toolbar", h("div.actions", renderSubmitButton("Download the JSON Schema"))),
    ),
  );
}
