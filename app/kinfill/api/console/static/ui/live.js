// Keeps the views of a resource current while it is expected to change.

import { h, setChildren } from "../dom.js";
import { waitForDelay } from "./job.js";
import { renderError } from "./states.js";

const RELOAD_INTERVAL_MS = 1000;

/**
 * Calls `load` now, again while `isPending(value)`, and whenever the tab is shown.
 * `render(renderValue)` returns an element that is rebuilt when the value changes.
 */
export async function loadLiveResource(load, isPending, signal) {
  let value = await load();
  let timerController = new AbortController();
  const views = [];
  const getSignature = () =>
    JSON.stringify(value, (name, member) => (name === "progress" ? undefined : member));

  async function reload() {
    const signature = getSignature();
    try {
      value = await load();
    } catch (error) {
      if (signal.aborted) return;
      if (!error.isTransient) return setChildren(views.at(-1).element, renderError(error));
    }
    if (getSignature() !== signature) {
      for (const { element, renderValue } of views) setChildren(element, renderValue(value));
    }
    scheduleReload();
  }

  function scheduleReload() {
    timerController.abort();
    timerController = new AbortController();
    if (!isPending(value)) return;
    const timerSignal = AbortSignal.any([signal, timerController.signal]);
    waitForDelay(RELOAD_INTERVAL_MS, timerSignal).then(reload, () => {});
  }

  document.addEventListener("visibilitychange", () => document.hidden || reload(), { signal });
  scheduleReload();
  return {
    get value() {
      return value;
    },
    reload,
    render(renderValue) {
      const element = h("div.contents", renderValue(value));
      views.push({ element, renderValue });
      return element;
    },
  };
}
