// The list of models.

import { getAllPages } from "../../api.js";
import { h } from "../../dom.js";
import { formatTimestamp } from "../../format.js";
import { buildModelLink } from "../../links.js";
import { canTrain } from "../../session.js";
import { hasActiveJob } from "../../ui/job.js";
import { renderPageHeader, renderStatusBadge, renderTable } from "../../ui/layout.js";
import { loadLiveResource } from "../../ui/live.js";
import { renderPagedList } from "../../ui/paged-list.js";
import { renderEmptyState } from "../../ui/states.js";

const HEADINGS = ["Name", "Default version", "Latest version", "Last trained"];

export async function renderModelsPage({ principal, signal }) {
  const models = await loadLiveResource(
    () => getAllPages("/models", { signal }),
    (items) => items.some(({ versions }) => hasActiveJob(versions)),
    signal,
  );
  const renderItems = (items) => renderTable(HEADINGS, items.map(renderRow));
  const renderList = (items) =>
    items.length
      ? renderPagedList(items, renderItems, {
          initialCount: 20,
          getName: ({ name }) => name,
          noun: "model",
        })
      : renderNoModels(principal);
  return [
    renderPageHeader({ title: "Models", subtitle: "Open a model to fill a record with it." }),
    h("section.card", models.render(renderList)),
  ];
}

function renderRow({ name, aliases, versions }) {
  const defaultVersion = versions.find(({ version }) => version === aliases.default);
  const latest = versions.at(-1);
  return [
    h("a", { href: buildModelLink(name) }, name),
    defaultVersion ? `${defaultVersion.version} · ${defaultVersion.method}` : "None",
    [`${latest.version} · ${latest.method} `, renderStatusBadge(latest.status)],
    formatTimestamp(latest.created_at),
  ];
}

function renderNoModels(principal) {
  const heading = h("h2", "No models yet");
  if (!canTrain(principal)) {
    return renderEmptyState(
      heading,
      "This key fills records. Training a model needs a key that may train.",
    );
  }
  const uploadLink = h("a.button.primary", { href: "#/datasets" }, "Upload a table");
  return renderEmptyState(heading, "A model is trained on a table that you upload.", uploadLink);
}
