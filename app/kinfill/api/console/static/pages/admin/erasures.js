// Erases people from the project, and reports each erasure.

import { encodePath, getAllPages, getJson, requestJson } from "../../api.js";
import { h } from "../../dom.js";
import { formatCount, formatInteger, formatLabel, formatTimestamp } from "../../format.js";
import { buildErasureLink, navigateTo } from "../../links.js";
import { renderField, renderForm, renderInput, renderSubmitButton } from "../../ui/controls.js";
import { openDialog } from "../../ui/dialog.js";
import { hasActiveJob, isActive } from "../../ui/job.js";
import {
  renderCard,
  renderMessage,
  renderPageHeader,
  renderStatusBadge,
  renderTable,
} from "../../ui/layout.js";
import { loadLiveResource } from "../../ui/live.js";
import { renderPagedList } from "../../ui/paged-list.js";
import { renderEmptyState, renderError, renderLoading, renderWarnings } from "../../ui/states.js";

const MAX_LISTED_NUMBERS = 20;

export async function renderErasuresPage({ signal }) {
  const erasures = await loadLiveResource(
    () => getAllPages("/erasures", { signal }),
    hasActiveJob,
    signal,
  );
  return [
    renderPageHeader({
      title: "Erasures",
      subtitle:
        "Remove people from every dataset, model, filled table and analysis of the project.",
    }),
    renderCard("Erase people", null, renderErasureForm()),
    renderCard("Earlier erasures", null, erasures.render(renderErasureList)),
  ];
}

/** The identifiers are kept only in the form, and sent only in the request's body. */
function renderErasureForm() {
  const column = renderInput({ required: true, "data-pointer": "/column" });
  const identifiers = h("textarea", {
    rows: 4,
    required: true,
    spellcheck: "false",
    autocomplete: "off",
  });

  function confirmErasure() {
    const values = identifiers.value
      .split("\n")
      .map((line) => line.trim())
      .filter(Boolean);
    if (!values.length) throw new Error("Give at least one identifier.");
    const json = { column: column.value, values };
    openDialog({
      title: `Erase ${formatCount(values.length, "person", "people")}?`,
      content: h(
        "p",
        `Every row with one of these values in '${json.column}' is removed. Models are trained or ` +
          "built again, and filled tables and analyses are recomputed, so their values change. " +
          "This cannot be undone.",
      ),
      action: "Erase",
      isDestructive: true,
      onConfirm: async () =>
        navigateTo(buildErasureLink((await requestJson("POST", "/erasures", { json })).id)),
    });
  }

  return renderForm(
    confirmErasure,
    h(
      "div.fields",
      renderField("Column", column, "The column that identifies a person, such as mrn."),
    ),
    renderField("Identifiers", identifiers, "One on each line. They are in no report or log."),
    h("div.actions", renderSubmitButton("Erase…")),
  );
}

function renderErasureList(erasures) {
  if (!erasures.length)
    return renderEmptyState(h("h3", "None yet"), "Each will have its report here.");
  const renderRow = ({ id, created_at: createdAt, column, job, rewritten, unchecked }) => [
    h("a", { href: buildErasureLink(id) }, formatTimestamp(createdAt)),
    column,
    renderStatusBadge(job.status),
    formatInteger(rewritten.length),
    formatInteger(unchecked.length),
  ];
  const headings = ["Requested", "Column", "Status", "Rewritten", "Not checked"];
  return renderPagedList(erasures, (items) => renderTable(headings, items.map(renderRow)), {
    initialCount: 20,
  });
}

export async function renderErasurePage({ signal }, id) {
  const erasure = await loadLiveResource(
    () => getJson(encodePath`/erasures/${id}`, { signal }),
    ({ job, wiped }) => isActive(job) || (job.status === "succeeded" && !wiped),
    signal,
  );
  const datasets = await getAllPages("/datasets", { signal });
  const datasetNames = new Map(datasets.map((dataset) => [dataset.id, dataset.name]));
  const { column, created_at: createdAt } = erasure.value;
  return [
    renderPageHeader({
      parent: { href: "#/erasures", text: "Erasures" },
      title: `Erasure by ${column}`,
      subtitle: [h("code", id), `Requested ${formatTimestamp(createdAt)}`],
    }),
    erasure.render((value) => renderReport(value, datasetNames)),
  ];
}

function renderReport({ job, wiped, rewritten, unchecked, unmatched }, datasetNames) {
  const renderList = (title, description, headings, items, renderRow) =>
    items.length > 0 &&
    renderCard(
      title,
      description,
      renderPagedList(items, (shown) => renderTable(headings, shown.map(renderRow)), {
        initialCount: 20,
      }),
    );
  const renderResource = ({ kind, id }) => [
    `${formatLabel(kind)} `,
    datasetNames.get(id),
    " ",
    h("code", id),
  ];
  return [
    h("section.card", { "aria-label": "Status" }, renderStatus(job, wiped, rewritten, unchecked)),
    renderWarnings(unmatched?.length ? [describeUnmatched(unmatched)] : []),
    renderList(
      "Not checked",
      "These may still hold the people.",
      ["What", "Why"],
      unchecked,
      (item) => [renderResource(item), renderMessage(item.detail)],
    ),
    renderList("Rewritten", null, ["What", "Action", "Rows", "Detail"], rewritten, (item) => [
      renderResource(item),
      formatLabel(item.action),
      item.rows,
      item.detail && renderMessage(item.detail),
    ]),
  ];
}

function renderStatus(job, wiped, rewritten, unchecked) {
  if (isActive(job)) return renderLoading("Erasing. You may leave this page.");
  if (job.status !== "succeeded") {
    const heading = h("p.headline", "The erasure did not finish. Request it again.");
    return h("div.stack", heading, job.error && renderError(job.error));
  }
  return [
    h(
      "p.headline",
      { role: "status" },
      `Finished: ${formatInteger(rewritten.length)} rewritten, ${formatInteger(unchecked.length)} not checked.`,
    ),
    h(
      "p.muted",
      wiped
        ? "The deleted bytes have left the database's files. Backups and exported files are not changed."
        : "The deleted bytes are still being wiped from the database's files.",
    ),
  ];
}

function describeUnmatched(indices) {
  const numbers = indices.slice(0, MAX_LISTED_NUMBERS).map((index) => index + 1);
  const ellipsis = indices.length > MAX_LISTED_NUMBERS ? ", …" : "";
  return `${formatCount(indices.length, "identifier")} matched no row: number ${numbers.join(", ")}${ellipsis} in the list.`;
}
