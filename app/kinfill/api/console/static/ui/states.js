// Empty, loading and error states, and warnings.

import { h } from "../dom.js";
import { listErrorMessages } from "../faults.js";
import { formatCount } from "../format.js";
import { renderMessage } from "./layout.js";

const VISIBLE_WARNING_COUNT = 3;

export const renderEmptyState = (heading, text, action) =>
  h("div.empty", heading, h("p", text), action);

export const renderLoading = (text = "Loading…") => h("p.loading", { role: "status" }, text);

export const renderNote = (...content) => h("div.notice", content);

export const renderAlert = (...content) => h("div.notice.bad", { role: "alert" }, content);

/** `error` is an `ApiError` or a failed job's `error`, optionally with a `recoveryControl`. */
export function renderError(error) {
  const [message, ...otherMessages] = listErrorMessages(error);
  return renderAlert(
    h("p", renderMessage(message)),
    otherMessages.length > 0 && renderMessageList(otherMessages),
    error.recoveryControl,
    error.status >= 500 && error.requestId && h("small", `Request ${error.requestId}`),
  );
}

/** Replaces a page that failed to load. */
export function renderErrorPage(error, onRetry) {
  const titles = { 403: "This key may not see that", 404: "Not found" };
  return h(
    "div.empty",
    h("h1", titles[error.status] ?? "This page could not be loaded"),
    renderError(error),
    error.status in titles
      ? h("a.button", { href: "#/" }, "Go to the start")
      : h("button.button", { onclick: onRetry }, "Try again"),
  );
}

export function renderWarnings(messages) {
  const collapsedMessages = messages.slice(VISIBLE_WARNING_COUNT);
  return (
    messages.length > 0 &&
    h(
      "div.notice.warning",
      h("strong", formatCount(messages.length, "warning")),
      renderMessageList(messages.slice(0, VISIBLE_WARNING_COUNT)),
      collapsedMessages.length > 0 &&
        h(
          "details",
          h("summary", `${collapsedMessages.length} more`),
          renderMessageList(collapsedMessages),
        ),
    )
  );
}

export const renderMessageList = (messages) =>
  h(
    "ul",
    messages.map((message) => h("li", renderMessage(message))),
  );
