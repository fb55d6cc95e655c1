// A model's versions: list, promote and delete.

import { encodePath, requestJson } from "../../api.js";
import { h } from "../../dom.js";
import { formatTimestamp, formatVersionLabel } from "../../format.js";
import { navigateTo, buildVersionLink } from "../../links.js";
import { renderButton } from "../../ui/controls.js";
import { openDialog } from "../../ui/dialog.js";
import { renderBadge, renderCard, renderStatusBadge, renderTable } from "../../ui/layout.js";
import { renderPagedList } from "../../ui/paged-list.js";
import { confirmDeletion } from "../deletion.js";
import { renderComparison } from "./compare.js";

const HEADINGS = ["Version", "Method", "Status", "Aliases", "Created", ""];

export const renderVersionsTab = (context) =>
  context.liveModel.render((model) => renderVersions({ ...context, model }));

function renderVersions(context) {
  const { model, hasTrainScope } = context;
  const renderRow = (version) => [
    h(
      "a",
      { href: buildVersionLink(version, hasTrainScope ? "report" : "record") },
      formatVersionLabel(version),
    ),
    version.method,
    renderStatusBadge(version.status),
    version.aliases.length ? version.aliases.map((alias) => renderBadge(alias, "good")) : "–",
    formatTimestamp(version.created_at),
    hasTrainScope &&
      h(
        "div.actions.end",
        renderPromoteButton(model, version, "small"),
        renderDeleteButton(model, version),
      ),
  ];
  const modelDeletion = {
    name: model.name,
    route: encodePath`/models/${model.name}`,
    nextLink: "#/models",
  };
  const renderItems = (items) => renderTable(HEADINGS, items.map(renderRow));
  return [
    renderCard(
      "Versions",
      ["Calls that name only ", h("code", model.name), " get the default."],
      renderPagedList([...model.versions].reverse(), renderItems, { initialCount: 8 }),
      hasTrainScope &&
        h(
          "div.toolbar",
          h(
            "div.actions",
            renderButton("Delete the model", () => confirmDeletion(modelDeletion)),
          ),
        ),
    ),
    hasTrainScope && renderComparison(context),
  ];
}

export function renderPromoteButton(model, version, className) {
  if (version.status !== "succeeded" || version.version === model.aliases.default) return null;
  return renderButton(
    "Promote",
    () =>
      openDialog({
        title: `Make ${formatVersionLabel(version)} the default?`,
        content: h(
          "p",
          "Every call that names only ",
          h("code", model.name),
          " will get this version.",
        ),
        action: "Promote",
        async onConfirm() {
          const json = { version: version.version };
          await requestJson("PUT", encodePath`/models/${model.name}/aliases/default`, { json });
          navigateTo();
        },
      }),
    className,
  );
}

function renderDeleteButton({ name, versions }, version) {
  const other = versions.findLast((item) => item.version !== version.version);
  const deletion = {
    name: formatVersionLabel(version),
    route: encodePath`/models/${name}/versions/${version.version}`,
    nextLink: other ? buildVersionLink(other, "versions") : "#/models",
  };
  return renderButton("Delete", () => confirmDeletion(deletion), "small");
}
