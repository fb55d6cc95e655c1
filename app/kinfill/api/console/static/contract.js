// Reads the OpenAPI document, from which the forms' fields are generated.

import { getJson } from "./api.js";

let cachedContract;

export async function loadContract() {
  return (cachedContract ??= await getJson("/openapi.json"));
}

export const getProperties = (contract, name) => contract.components.schemas[name].properties;

export function getQuerySchemas(contract, method, route) {
  const query = contract.paths[route][method].parameters.filter(
    (parameter) => parameter.in === "query",
  );
  return Object.fromEntries(query.map(({ name, schema }) => [name, schema]));
}

/** The non-null variants of `schema`. */
export const getVariants = (schema) =>
  (schema.anyOf ?? [schema]).filter((variant) => variant.type !== "null");

/** The enumerated values of `schema`, or null if it is not an enumeration. */
export function getChoices(schema) {
  const lists = getVariants(schema).map(
    (variant) => variant.enum ?? ("const" in variant ? [variant.const] : null),
  );
  return lists.every(Boolean) ? lists.flat() : null;
}

/** Whether `value` says more than its omission would. */
export const isSpecified = (value, schema) =>
  value != null && value !== "" && JSON.stringify(value) !== JSON.stringify(schema.default);
