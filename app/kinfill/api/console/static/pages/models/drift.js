// How recent `/impute` traffic, or a filled table, compares with the training data.

import { encodePath, getJson } from "../../api.js";
import { renderLegend } from "../../charts/axes.js";
import { renderDriftChart } from "../../charts/drift.js";
import { h, setChildren } from "../../dom.js";
import { createFieldNamer, formatCount, formatTimestamp } from "../../format.js";
import { renderRadioGroup } from "../../ui/controls.js";
import { renderCard } from "../../ui/layout.js";
import { renderPagedList } from "../../ui/paged-list.js";
import { renderEmptyState, renderError } from "../../ui/states.js";

const PERIOD_HOURS = { Hour: 1, Day: 24, Week: 168 };
const DEFAULT_PERIOD = "Day";
const STATUSES = ["incompatible", "shifted", "ok"];

export async function renderDriftTab({ version, signal }) {
  const route = encodePath`/models/${version.name}/versions/${version.version}/drift`;
  const body = h("div.stack");
  let latestPeriod;

  async function showPeriod(period) {
    latestPeriod = period;
    const content = await getJson(route, { query: { hours: PERIOD_HOURS[period] }, signal }).then(
      (traffic) => renderTraffic(traffic, version.fields),
      renderError,
    );
    if (latestPeriod === period) setChildren(body, content);
  }

  const periods = Object.keys(PERIOD_HOURS);
  await showPeriod(DEFAULT_PERIOD);
  return renderCard(
    "Recent traffic",
    "The records that calls to /impute sent, against the training data. A shifted column " +
      "suggests another population; an incompatible one, another unit or coding.",
    h("div.stack", h("div", renderRadioGroup("Period", periods, showPeriod, DEFAULT_PERIOD)), body),
  );
}

function renderTraffic({ records, since, drift }, fields) {
  if (!records) {
    return renderEmptyState(
      h("h3", "No records in this period"),
      "Calls to this version are counted here.",
    );
  }
  return [
    h(
      "p.headline",
      `${formatCount(records, "record")} since ${formatTimestamp(since)}: ${summariseDrift(drift)}.`,
    ),
    renderDriftCharts(drift, fields),
  ];
}

export function summariseDrift(drift) {
  const byStatus = Map.groupBy(Object.values(drift), ({ status }) => status);
  const parts = STATUSES.filter((status) => status !== "ok" && byStatus.has(status)).map(
    (status) => `${formatCount(byStatus.get(status).length, "column")} ${status}`,
  );
  return parts.join(", ") || "no drift found";
}

/** The most severe columns come first. */
export function renderDriftCharts(drift, fields) {
  const getFieldName = createFieldNamer(fields);
  const getRank = ([, { status }]) => STATUSES.indexOf(status);
  const columns = Object.entries(drift)
    .map(([name, column]) => [getFieldName(name), column])
    .sort((a, b) => getRank(a) - getRank(b));
  const renderItems = (items) => h("div.multiples", items.map(renderDriftChart));
  return h(
    "div",
    renderLegend(["observed", "Training"], ["filled", "Now"]),
    renderPagedList(columns, renderItems, { initialCount: 12, getName: ([name]) => name }),
  );
}
