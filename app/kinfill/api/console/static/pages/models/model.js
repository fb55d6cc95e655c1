// One version of a model: its heading and tabs, or its training status.

import { getJson, encodePath } from "../../api.js";
import { h, setChildren } from "../../dom.js";
import { formatLabel, formatTimestamp } from "../../format.js";
import { navigateTo, buildRetrainLink, buildVersionLink } from "../../links.js";
import { canTrain } from "../../session.js";
import { hasActiveJob, isActive, watchJob } from "../../ui/job.js";
import { renderBadge, renderCard, renderPageHeader } from "../../ui/layout.js";
import { loadLiveResource } from "../../ui/live.js";
import { renderEmptyState, renderError } from "../../ui/states.js";
import { renderAnalysisTab } from "../filling/analysis.js";
import { renderRecordTab } from "../filling/record.js";
import { renderReportTab } from "./report.js";
import { renderDriftTab } from "./drift.js";
import { renderRulesTab } from "./rules.js";
import { renderTableTab } from "../filling/table.js";
import { findRole, renderTrajectoryTab } from "../filling/trajectory.js";
import { renderPromoteButton, renderVersionsTab } from "./versions.js";

const TABS = [
  { id: "report", title: "Report", renderTab: renderReportTab, needsTrain: true },
  { id: "record", title: "Fill a record", renderTab: renderRecordTab },
  { id: "trajectory", title: "Trajectory", renderTab: renderTrajectoryTab, needsTime: true },
  { id: "table", title: "Fill a table", renderTab: renderTableTab, needsTrain: true },
  { id: "analysis", title: "Analyse", renderTab: renderAnalysisTab, needsTrain: true },
  { id: "drift", title: "Drift", renderTab: renderDriftTab, needsTrain: true },
  { id: "rules", title: "Rules", renderTab: renderRulesTab, isAlwaysReady: true },
  { id: "versions", title: "Versions", renderTab: renderVersionsTab, isAlwaysReady: true },
];

export async function renderModelPage({ principal, signal }, name, tag, tabId) {
  const liveModel = await loadLiveResource(
    () => getJson(encodePath`/models/${name}`, { signal }),
    (model) => hasActiveJob(model.versions),
    signal,
  );
  tag ??= liveModel.value.aliases.default ?? liveModel.value.versions.at(-1).version;
  const version = await getJson(encodePath`/models/${name}/versions/${tag}`, { signal });
  const hasTrainScope = canTrain(principal);
  const tabs = TABS.filter(
    (tab) => (hasTrainScope || !tab.needsTrain) && (findRole(version, "time") || !tab.needsTime),
  );
  const tab = tabs.find(({ id }) => id === tabId) ?? tabs[0];
  const context = { liveModel, version, hasTrainScope, signal };
  const isReady = version.status === "succeeded" || tab.isAlwaysReady;
  const renderTabLink = ({ id, title }) =>
    h("a", { href: buildVersionLink(version, id), "aria-current": id === tab.id && "page" }, title);
  return [
    liveModel.render((model) => renderHeader(model, context)),
    h("nav.tabs", { "aria-label": "Model" }, tabs.map(renderTabLink)),
    await (isReady ? tab.renderTab(context) : renderTrainingStatus(context)),
  ];
}

function renderHeader(model, { version: loadedVersion, hasTrainScope }) {
  const summary = model.versions.find((item) => item.version === loadedVersion.version);
  const version = { ...loadedVersion, ...summary };
  return renderPageHeader({
    parent: { href: "#/models", text: "Models" },
    title: [model.name, h("span.muted", `@${version.version}`)],
    subtitle: [
      version.aliases.map((alias) => renderBadge(alias, "good")),
      `Method ${version.method} · ${formatTimestamp(version.created_at)}`,
      describeRoles(version),
    ],
    actions: hasTrainScope && [
      h("a.button", { href: buildRetrainLink(version) }, "Train a new version"),
      renderPromoteButton(model, version, "primary"),
    ],
  });
}

function describeRoles(version) {
  const fields = ["subject", "time", "cluster"].flatMap((role) => findRole(version, role) ?? []);
  const facts = fields.map(({ role, name }) => `${formatLabel(role)} ${name}`);
  if (findRole(version, "time")) facts.push(`Direction ${version.spec.direction}`);
  return facts.map((fact) => ` · ${fact}`).join("");
}

function renderTrainingStatus({ liveModel, version, hasTrainScope, signal }) {
  if (!isActive(version.job)) {
    const title = version.status === "failed" ? "Training failed" : "Training was canceled";
    const retryControl = h(
      "a.button.primary",
      { href: buildRetrainLink(version) },
      "Check the rules and retry",
    );
    return renderCard(
      title,
      null,
      h(
        "div.stack",
        version.job.error && renderError(version.job.error),
        hasTrainScope && h("div.actions", retryControl),
      ),
    );
  }
  if (!hasTrainScope) {
    // This scope cannot read jobs, so it follows the model.
    return liveModel.render(({ versions }) => {
      if (!isActive(versions.find((item) => item.version === version.version)?.job)) navigateTo();
      return renderEmptyState(h("h2", "Still training"), "This page changes when it ends.");
    });
  }
  const { element, finished } = watchJob(version.job, signal);
  finished.then(
    () => navigateTo(),
    (error) => signal.aborted || setChildren(element, renderError(error)),
  );
  return renderCard(
    "Training",
    "You may leave this page. The report appears here when it ends.",
    element,
  );
}
