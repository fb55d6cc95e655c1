// Checks the column rules after each edit, without training.

import { encodePath, requestJson } from "../../api.js";
import { h, setChildren } from "../../dom.js";
import { listErrorMessages, splitPointer } from "../../faults.js";
import { renderButton } from "../../ui/controls.js";
import { waitForDelay } from "../../ui/job.js";
import { renderMessage } from "../../ui/layout.js";
import { renderError, renderWarnings } from "../../ui/states.js";

const DEBOUNCE_MS = 400;
const MAX_AUTOMATIC_CELLS = 200_000; // the rows of a larger dataset are read only on request

/** `getSpec()` returns the spec to check. Call `check` after each edit. */
export function createRuleCheck({ dataset, getSpec, editRule, signal: pageSignal }) {
  const element = h("div.outcome.stack", { role: "status", "aria-label": "Rule check" });
  const isSmall = dataset.rows * dataset.column_count < MAX_AUTOMATIC_CELLS;
  let controller = new AbortController();

  async function check(readRows = isSmall) {
    controller.abort();
    controller = new AbortController();
    const signal = AbortSignal.any([pageSignal, controller.signal]);
    const json = getSpec();
    if (!Object.keys(json.columns).length) return setChildren(element);
    setChildren(element, h("p.muted", "Checking the rules…"));
    try {
      await waitForDelay(DEBOUNCE_MS, signal);
      const route = encodePath`/datasets/${dataset.id}/check`;
      const query = { read_rows: readRows };
      const { errors, warnings } = await requestJson("POST", route, { json, query, signal });
      setChildren(
        element,
        errors.length ? errors.map((fault) => renderFault(fault)) : renderSuccess(readRows),
        renderWarnings(warnings),
      );
    } catch (error) {
      if (signal.aborted) return;
      const isInvalid = error.code === "invalid_request";
      setChildren(
        element,
        isInvalid
          ? error.errors.map((fault) => renderFault(fault, error.code))
          : renderError(error),
      );
    }
  }

  function renderFault(fault, code) {
    const [member, column] = splitPointer(fault.pointer);
    const [message] = listErrorMessages({ code, detail: fault.detail, errors: [fault] });
    return h(
      "div.notice.bad.spread",
      h("p", renderMessage(message)),
      member === "columns" && column && renderButton("Edit", () => editRule(column), "small"),
    );
  }

  const renderSuccess = (hasReadRows) =>
    h(
      "div.notice.good.spread",
      hasReadRows ? "The rules are valid." : "The rules suit the columns' types and levels.",
      !hasReadRows && renderButton("Check the rows too", () => check(true), "small"),
    );

  return { element, check: () => check() };
}
