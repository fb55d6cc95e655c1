// The project's webhooks, and their deliveries.

import { encodePath, getAllPages, getJson, requestJson } from "../../api.js";
import { getChoices, getProperties, loadContract } from "../../contract.js";
import { h } from "../../dom.js";
import { formatTimestamp } from "../../format.js";
import { buildWebhookLink, navigateTo } from "../../links.js";
import { createCodeSamples } from "../../ui/code.js";
import {
  renderButton,
  renderField,
  renderForm,
  renderInput,
  renderSubmitButton,
} from "../../ui/controls.js";
import { openDeleteDialog } from "../../ui/dialog.js";
import {
  renderBadge,
  renderCard,
  renderMessage,
  renderPageHeader,
  renderStatusBadge,
  renderTable,
} from "../../ui/layout.js";
import { loadLiveResource } from "../../ui/live.js";
import { renderEmptyState, renderNote } from "../../ui/states.js";

export async function renderWebhooksPage({ signal }) {
  const [webhooks, contract] = await Promise.all([
    getAllPages("/webhooks", { signal }),
    loadContract(),
  ]);
  const renderRow = (webhook) => [
    h("a", { href: buildWebhookLink(webhook.id) }, webhook.url),
    webhook.events.join(", "),
    webhook.disabled_at ? renderBadge("disabled", "bad") : renderBadge("enabled", "good"),
    formatTimestamp(webhook.created_at),
  ];
  return [
    renderPageHeader({
      title: "Webhooks",
      subtitle: "Signed messages about jobs and drift. They hold ids, and no patient data.",
    }),
    renderCard("Add a webhook", null, renderWebhookForm(contract)),
    renderCard(
      "Receivers",
      null,
      webhooks.length
        ? renderTable(["URL", "Events", "Status", "Created"], webhooks.map(renderRow))
        : renderEmptyState(h("h3", "No webhooks yet"), "Add one above."),
    ),
  ];
}

function renderWebhookForm(contract) {
  const url = renderInput({ type: "url", required: true, "data-pointer": "/url" });
  const events = getChoices(getProperties(contract, "WebhookRequest").events.items).map((name) => ({
    name,
    control: renderInput({ type: "checkbox", checked: true }),
  }));

  async function createWebhook() {
    const names = events.filter(({ control }) => control.checked).map(({ name }) => name);
    if (!names.length) throw new Error("Choose at least one event.");
    const json = { url: url.value.trim(), events: names };
    const { id, secret } = await requestJson("POST", "/webhooks", { json });
    const description = "The receiver verifies each message with it. It is shown only now.";
    const sample = createCodeSamples({ Secret: secret }).element;
    navigateTo(buildWebhookLink(id), renderCard("Copy the signing secret", description, sample));
  }

  return renderForm(
    createWebhook,
    renderField(
      "URL",
      url,
      renderMessage("The operator must have listed its host in `KINFILL_WEBHOOK_HOSTS`."),
    ),
    h(
      "div.fields",
      events.map(({ name, control }) => renderField(name, control)),
    ),
    h("div.actions", renderSubmitButton("Add the webhook")),
  );
}

export async function renderWebhookPage({ signal }, id) {
  const route = encodePath`/webhooks/${id}`;
  const [webhook, deliveries] = await Promise.all([
    getJson(route, { signal }),
    loadLiveResource(
      async () => (await getJson(`${route}/deliveries`, { signal })).data,
      (items) => items.some(({ status }) => status === "pending"),
      signal,
    ),
  ]);

  async function deleteWebhook() {
    await requestJson("DELETE", route);
    navigateTo("#/webhooks", renderNote(`Deleted the webhook to ${webhook.url}.`));
  }

  const consequence = `${webhook.url} gets no more messages, including those that are pending.`;
  return [
    renderPageHeader({
      parent: { href: "#/webhooks", text: "Webhooks" },
      title: webhook.url,
      subtitle: [h("code", webhook.id), webhook.events.join(", ")],
      actions: renderButton("Delete", () =>
        openDeleteDialog("this webhook", consequence, deleteWebhook),
      ),
    }),
    webhook.disabled_at &&
      renderNote(`Disabled on ${formatTimestamp(webhook.disabled_at)}: the receiver answered 410.`),
    renderCard("Recent deliveries", null, deliveries.render(renderDeliveries)),
  ];
}

function renderDeliveries(deliveries) {
  if (!deliveries.length)
    return renderEmptyState(h("h3", "None yet"), "One is made when a job ends.");
  return renderTable(
    ["Event", "Time", "Status", "Attempts", "Last answer", "Next attempt"],
    deliveries.map((delivery) => [
      delivery.message.type,
      formatTimestamp(delivery.created_at),
      renderStatusBadge(delivery.status),
      delivery.attempts,
      delivery.response_status ?? delivery.error ?? "–",
      delivery.next_attempt_at ? formatTimestamp(delivery.next_attempt_at) : "–",
    ]),
  );
}
