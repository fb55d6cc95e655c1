// Reads a JSON array of resources, and prints an array of errors for each.
import { json } from "node:stream/consumers";
import { indexStructureDefinitionBundle, validateResource } from "@medplum/core";
import { readJson } from "@medplum/definitions";

for (const name of ["types", "resources"]) {
  indexStructureDefinitionBundle(readJson(`fhir/r4/profiles-${name}.json`));
}

function listErrors(resource) {
  try {
    validateResource(resource);
    return [];
  } catch (error) {
    return error.outcome.issue.map((issue) => `${issue.expression}: ${issue.details.text}`);
  }
}

console.log(JSON.stringify((await json(process.stdin)).map(listErrors)));
