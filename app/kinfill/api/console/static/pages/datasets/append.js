// Makes a new dataset from a stored one and a file.

import { encodePath, getJson } from "../../api.js";
import { loadContract } from "../../contract.js";
import { formatCount } from "../../format.js";
import { buildDatasetLink, buildRetrainLink } from "../../links.js";
import { renderPageHeader } from "../../ui/layout.js";
import { getDatasetName } from "./datasets.js";
import { renderUploadForm } from "./upload.js";

/** The new dataset's page starts from the rules of `name@version`, if that is given. */
export async function renderAppendPage({ signal }, id, name, version) {
  const route = encodePath`/datasets/${id}`;
  const [dataset, contract] = await Promise.all([getJson(route, { signal }), loadContract()]);
  return [
    renderPageHeader({
      parent: { href: buildDatasetLink(id), text: getDatasetName(dataset) },
      title: "Append rows",
      subtitle:
        `Makes a new dataset of these ${formatCount(dataset.rows, "row")} and a file with the ` +
        "same columns. This dataset does not change.",
    }),
    renderUploadForm(contract, signal, {
      appendRoute: `${route}/append`,
      buildLink: (newId) =>
        name ? buildRetrainLink({ dataset: newId, name, version }) : buildDatasetLink(newId),
    }),
  ];
}
