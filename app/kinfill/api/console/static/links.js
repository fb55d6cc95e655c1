// The console's routes. They are URL fragments, so they are never sent to the service.

import { encodePath } from "./api.js";

export const buildDatasetLink = (id) => encodePath`#/datasets/${id}`;
export const buildRetrainLink = ({ dataset, name, version }) =>
  dataset
    ? encodePath`#/datasets/${dataset}/${name}/${version}`
    : buildDatasetChoiceLink({ name, version });
/** The dataset's page, without the rules of the version that was last trained on it. */
export const buildBlankRulesLink = (id) => encodePath`#/datasets/${id}/-`;
export const buildDatasetChoiceLink = ({ name, version }) =>
  encodePath`#/retrain/${name}/${version}`;
export const buildModelLink = (name) => encodePath`#/models/${name}`;
export const buildVersionLink = ({ name, version }, tab) =>
  encodePath`#/models/${name}/${version}/${tab}`;
export const buildAppendLink = (id, base) =>
  encodePath`#/append/${id}` + (base ? encodePath`/${base.name}/${base.version}` : "");
export const buildErasureLink = (id) => encodePath`#/erasures/${id}`;
export const buildWebhookLink = (id) => encodePath`#/webhooks/${id}`;

let pendingNotice = null;

/** Renders the page at `link`, even if it is the current one, with `notice` below its heading. */
export function navigateTo(link = location.hash, notice = null) {
  pendingNotice = notice;
  if (link === location.hash) dispatchEvent(new Event("hashchange"));
  else location.hash = link;
}

export function takeNotice() {
  const notice = pendingNotice;
  pendingNotice = null;
  return notice;
}
