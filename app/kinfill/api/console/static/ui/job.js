// Follows a job until it reaches a terminal status.

import { getJson, encodePath, requestJson } from "../api.js";
import { h } from "../dom.js";
import { renderForm } from "./controls.js";

const WAIT_SECONDS = 1; // the service answers sooner if the job ends; this paces the progress bar
const RETRY_DELAY_MS = 1000;
const STATUS_LABELS = { queued: "Waiting for a worker", running: "Running" };

/** Rejects if `signal` has aborted by then. */
export async function waitForDelay(milliseconds, signal) {
  await new Promise((resolve) => setTimeout(resolve, milliseconds));
  signal.throwIfAborted();
}

export const isActive = (job) => job != null && job.status in STATUS_LABELS;
export const hasActiveJob = (resources) => resources.some(({ job }) => isActive(job));

/** `finished` resolves to the job in its terminal status. Transient errors are retried. */
export function watchJob(job, signal) {
  const progressBar = h("progress", { max: 1, "aria-label": "Progress" });
  const statusLabel = h("span", { role: "status" });
  const percentLabel = h("strong");
  const element = renderForm(
    () => requestJson("POST", encodePath`/jobs/${job.id}/cancel`),
    h("div.spread", statusLabel, percentLabel),
    progressBar,
    h("div.actions", h("button.button.small", "Cancel the job")),
  );

  async function followJob() {
    let lastError = null;
    while (isActive(job)) {
      const statusText = lastError
        ? `${lastError.message} Trying again.`
        : STATUS_LABELS[job.status];
      if (statusLabel.textContent !== statusText) statusLabel.textContent = statusText;
      if (job.status === "running") {
        progressBar.value = job.progress;
        percentLabel.textContent = `${Math.floor(job.progress * 100)}%`;
      }
      if (lastError) await waitForDelay(lastError.retryAfter * 1000 || RETRY_DELAY_MS, signal);
      try {
        [job, lastError] = [
          await getJson(encodePath`/jobs/${job.id}`, { query: { wait: WAIT_SECONDS }, signal }),
          null,
        ];
      } catch (error) {
        if (!error.isTransient) throw error;
        lastError = error;
      }
    }
    return job;
  }
  return { element, finished: followJob() };
}
