// The rules that training discovered: their list in a report, and the switches for a new version.

import { h } from "../../dom.js";
import { formatLabel } from "../../format.js";
import { buildRetrainLink } from "../../links.js";
import { renderField, renderInput } from "../../ui/controls.js";
import { renderCard, renderTable } from "../../ui/layout.js";
import { renderPagedList } from "../../ui/paged-list.js";

export function renderDiscoveredRules(version) {
  const rules = version.spec.discovered_rules;
  if (!rules.length) return null;
  const renderItems = (items) =>
    renderTable(
      ["Rule", "Kind", "Id"],
      items.map(({ description, kind, id }) => [
        h("bdi", description),
        formatLabel(kind),
        h("code", id),
      ]),
    );
  return renderCard(
    "Discovered rules",
    "Each held in every training row, so it holds in filled rows too.",
    renderPagedList(rules, renderItems, { initialCount: 12 }),
    h(
      "div.actions",
      h("a.button", { href: buildRetrainLink(version) }, "Switch some off in a new version"),
    ),
  );
}

/** A checkbox for each rule that `spec` found or disabled. `readValue()` gives `disabled_rules`. */
export function createRuleSwitches(spec) {
  const switches = [
    ...(spec?.discovered_rules ?? []).map((rule) => ({ ...rule, checked: true })),
    ...(spec?.disabled_rules ?? []).map((id) => ({ id, checked: false })),
  ].map((rule) => ({ ...rule, control: renderInput({ type: "checkbox", checked: rule.checked }) }));
  return {
    element:
      switches.length > 0 &&
      h(
        "details",
        { open: true },
        h("summary", "Discovered rules: clear one to switch it off"),
        h(
          "div.fields",
          switches.map(({ id, control, description }) => renderField(id, control, description)),
        ),
      ),
    readValue: () => switches.filter(({ control }) => !control.checked).map(({ id }) => id),
  };
}
