// The upload form and the list of datasets.

import { getAllPages } from "../../api.js";
import { loadContract } from "../../contract.js";
import { h } from "../../dom.js";
import { formatTimestamp, formatInteger } from "../../format.js";
import { buildDatasetLink } from "../../links.js";
import { renderCard, renderPageHeader, renderTable } from "../../ui/layout.js";
import { renderPagedList } from "../../ui/paged-list.js";
import { renderEmptyState } from "../../ui/states.js";
import { renderUploadForm } from "./upload.js";

export const getDatasetName = (dataset) => dataset.name ?? dataset.id;

export async function renderDatasetsPage({ signal }) {
  const [datasets, contract] = await Promise.all([
    getAllPages("/datasets", { signal }),
    loadContract(),
  ]);
  return [
    renderPageHeader({
      title: "Datasets",
      subtitle: "Upload a table, check its columns, then train a model that fills its gaps.",
    }),
    renderUploadForm(contract, signal),
    renderCard(
      "Uploaded tables",
      null,
      datasets.length
        ? renderDatasetList(datasets, buildDatasetLink)
        : renderEmptyState(
            h("h3", "No tables yet"),
            "Drop a file above to start. It may have gaps anywhere.",
          ),
    ),
  ];
}

export function renderDatasetList(datasets, buildLink) {
  const renderItems = (items) =>
    renderTable(
      ["Name", "Rows", "Columns", "Uploaded"],
      items.map((dataset) => [
        h("a", { href: buildLink(dataset.id) }, getDatasetName(dataset)),
        formatInteger(dataset.rows),
        formatInteger(dataset.column_count),
        formatTimestamp(dataset.created_at),
      ]),
    );
  return renderPagedList(datasets, renderItems, {
    initialCount: 20,
    getName: getDatasetName,
    noun: "dataset",
  });
}
