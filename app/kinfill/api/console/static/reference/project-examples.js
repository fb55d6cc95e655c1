// Puts the project's own model and ids into the examples, so that they succeed as they are.

import { encodePath, getJson } from "../api.js";
import { canTrain } from "../session.js";

const COLLECTIONS = ["datasets", "imputations", "analyses", "jobs"];
const EXAMPLE_FIELD_COUNT = 8;

export async function applyProjectExamples(contract) {
  const listResources = async (collection) => (await getJson(`/${collection}`)).data;
  const [principal, models] = await Promise.all([getJson("/me"), listResources("models")]);
  const collections = canTrain(principal) ? COLLECTIONS : [];
  const lists = await Promise.all(collections.map(listResources));
  const ids = Object.fromEntries(collections.map((name, index) => [name, lists[index][0]?.id]));

  const imputeExample = getBodyExample(contract.paths["/impute"].post);
  const readyModels = models.filter(({ aliases }) => aliases.default);
  const model = readyModels.find(({ name }) => name === imputeExample.model) ?? readyModels[0];
  const version = model && (await getJson(encodePath`/models/${model.name}/versions/default`));
  if (lists[0]?.some(({ id }) => id === version?.dataset)) ids.datasets = version.dataset;
  const hasOwnColumns = model && model.name !== imputeExample.model;
  if (hasOwnColumns) {
    contract.info.description = contract.info.description.replace(
      /[^\n]*$/,
      `The requests' examples use your model \`${model.name}\`.`,
    );
    const fields = version.fields.filter(({ role }) => role === "impute");
    const entries = fields.slice(0, EXAMPLE_FIELD_COUNT).map(({ name }) => [name, null]);
    imputeExample.records = [Object.fromEntries(entries)];
  }

  for (const [path, operations] of Object.entries(contract.paths)) {
    const pathValues = {
      id: ids[path.split("/")[1]],
      name: model?.name,
      version: version?.version,
    };
    // One click must not delete, cancel or promote anything, so only GET gets real path values.
    for (const parameter of operations.get?.parameters ?? []) {
      const value = parameter.in === "path" && pathValues[parameter.name];
      if (value) parameter.example = String(value);
    }
    const modelParameter = operations.post?.parameters?.find(({ name }) => name === "model");
    if (modelParameter?.required && model) modelParameter.example = model.name;
    const body = getBodyExample(operations.post);
    if (body?.model && model) body.model = model.name;
    if (body?.columns && hasOwnColumns) body.columns = {};
    if (body?.dataset && ids.datasets) body.dataset = ids.datasets;
    if (body?.imputation && ids.imputations) body.imputation = ids.imputations;
  }
}

const getBodyExample = (operation) => operation?.requestBody?.content["application/json"]?.example;
