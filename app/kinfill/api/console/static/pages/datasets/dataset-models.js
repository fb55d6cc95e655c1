// The versions that were trained on a dataset.

import { h } from "../../dom.js";
import { formatTimestamp, formatVersionLabel } from "../../format.js";
import { buildRetrainLink, buildVersionLink } from "../../links.js";
import { renderCard, renderStatusBadge, renderTable } from "../../ui/layout.js";
import { renderPagedList } from "../../ui/paged-list.js";

/** Newest first. */
export const listDatasetVersions = (models, datasetId) =>
  models
    .flatMap(({ versions }) => versions)
    .filter(({ dataset }) => dataset === datasetId)
    .sort((a, b) => new Date(b.created_at) - new Date(a.created_at));

export function renderDatasetModels(versions) {
  const renderRow = (version) => [
    h("a", { href: buildVersionLink(version, "report") }, formatVersionLabel(version)),
    version.method,
    renderStatusBadge(version.status),
    formatTimestamp(version.created_at),
    h("div.actions.end", h("a.button.small", { href: buildRetrainLink(version) }, "Use its rules")),
  ];
  const renderItems = (items) =>
    renderTable(["Version", "Method", "Status", "Created", ""], items.map(renderRow));
  return (
    versions.length > 0 &&
    renderCard(
      "Models trained on it",
      null,
      renderPagedList(versions, renderItems, { initialCount: 4 }),
    )
  );
}
