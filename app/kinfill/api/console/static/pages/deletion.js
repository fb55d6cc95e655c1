// Confirms a deletion from the API's dry run, and then reports what it did.

import { getJson, requestJson } from "../api.js";
import { h, setChildren } from "../dom.js";
import { formatCount } from "../format.js";
import { navigateTo } from "../links.js";
import { renderField, renderInput } from "../ui/controls.js";
import { openDeleteDialog } from "../ui/dialog.js";
import { renderError, renderLoading, renderMessageList } from "../ui/states.js";

const JOB_NOUNS = {
  train: "The training of",
  imputation: "The filling of",
  analysis: "The analysis",
};

/** `route` is the resource's own. `nextLink` is the page that reports the result. */
export function confirmDeletion({ name, route, nextLink, canCascade = false }) {
  const cascade = renderInput({ type: "checkbox", onchange: showPlan });
  const planView = h("div.stack");
  const getQuery = () => (canCascade ? { cascade: cascade.checked } : {});
  let controller = new AbortController();
  let shownPlan;

  async function showPlan() {
    controller.abort();
    controller = new AbortController();
    const { signal } = controller;
    confirmButton.disabled = true;
    setChildren(planView, renderLoading("Finding what depends on it…"));
    try {
      shownPlan = await getJson(`${route}/deletion`, { query: getQuery(), signal });
      const { conflict } = shownPlan;
      setChildren(planView, conflict ? renderError(conflict) : renderEffects(shownPlan, false));
      confirmButton.disabled = conflict !== null;
    } catch (error) {
      if (!signal.aborted) setChildren(planView, renderError(error));
    }
  }

  async function deleteResource() {
    // The dialog may have been open while something else was made from the resource.
    const plan = await getJson(`${route}/deletion`, { query: getQuery() });
    if (JSON.stringify(plan) !== JSON.stringify(shownPlan)) {
      await showPlan();
      throw new Error("What depends on it has changed. Read the list again, and confirm.");
    }
    const answer = await requestJson("DELETE", route, { query: getQuery() });
    const report = h(
      "div.notice.stack",
      { role: "status" },
      h("strong", "Deleted ", h("bdi", name), "."),
      renderEffects(answer?.effects ?? plan, true),
    );
    navigateTo(nextLink, report);
  }

  const content = [
    canCascade && renderField("Also delete the versions trained on it", cascade),
    planView,
    h("small", "This cannot be undone."),
  ];
  const { confirmButton } = openDeleteDialog(name, content, deleteResource);
  showPlan();
}

function renderEffects(effects, isDone) {
  const removals = [
    ...effects.deleted_versions.map(
      ({ model, aliases }) =>
        `The version ${model}${aliases.length ? ` (${aliases.join(", ")})` : ""}`,
    ),
    ...effects.deleted_imputations.map(
      ({ model, dataset, dataset_name: name, analyses }) =>
        `${name ?? dataset} as filled by ${model}` +
        (analyses.length ? `, with ${formatCount(analyses.length, "analysis", "analyses")}` : ""),
    ),
  ];
  const failures = [
    ...effects.deleted_model_names.map((name) => `Every call to ${name}: it has no other version`),
    ...effects.models_losing_default.map(
      (name) => `Calls that name only ${name}, until another version is promoted`,
    ),
  ];
  const cancellations = effects.canceled_jobs.map(
    ({ kind, target }) => `${JOB_NOUNS[kind] ?? "The job of"} ${target}`,
  );
  const copies = [
    ...effects.remaining_models.map((model) => `The version ${model}, as its donors`),
    ...effects.remaining_datasets.map(({ id, name }) => `The dataset ${name ?? id}`),
  ];
  const groups = [
    [isDone ? "Deleted" : "Will be deleted", removals],
    [isDone ? "Canceled" : "Will be canceled", cancellations],
    [isDone ? "Now failing" : "Will fail", failures],
    [isDone ? "Still holding its rows" : "Will still hold its rows", copies],
  ].filter(([, items]) => items.length);
  if (!groups.length) return h("p", `Nothing else ${isDone ? "was" : "is"} affected.`);
  return groups.map(([title, items]) =>
    h("section.effects", { "aria-label": title }, h("h3", title), renderMessageList(items)),
  );
}
