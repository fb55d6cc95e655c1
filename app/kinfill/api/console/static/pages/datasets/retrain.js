// Chooses or uploads the dataset on which a model's next version is trained.

import { encodePath, getAllPages, getJson } from "../../api.js";
import { loadContract } from "../../contract.js";
import { formatVersionLabel } from "../../format.js";
import { buildRetrainLink, buildVersionLink } from "../../links.js";
import { renderCard, renderPageHeader } from "../../ui/layout.js";
import { renderNote } from "../../ui/states.js";
import { renderDatasetList } from "./datasets.js";
import { renderUploadForm } from "./upload.js";

export async function renderRetrainPage({ signal }, name, tag) {
  const [version, datasets, contract] = await Promise.all([
    getJson(encodePath`/models/${name}/versions/${tag}`, { signal }),
    getAllPages("/datasets", { signal }),
    loadContract(),
  ]);
  const label = formatVersionLabel(version);
  const buildLink = (dataset) => buildRetrainLink({ ...version, dataset });
  const isDatasetStored = datasets.some(({ id }) => id === version.dataset);
  return [
    renderPageHeader({
      parent: { href: buildVersionLink(version, "rules"), text: label },
      title: `Train a new version of ${name}`,
      subtitle: `Upload or choose its dataset. The rules and settings of ${label} carry over.`,
    }),
    !isDatasetStored && renderNote(`The dataset that ${label} was trained on is not stored here.`),
    renderUploadForm(contract, signal, {
      buildLink,
      model: version.status === "succeeded" ? label : undefined,
    }),
    datasets.length > 0 &&
      renderCard("Stored datasets", null, renderDatasetList(datasets, buildLink)),
  ];
}
