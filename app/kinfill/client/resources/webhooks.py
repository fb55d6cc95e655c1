"""`client.webhooks`."""

from collections.abc import Sequence

from kinfill.client.connection import Connection, build_path
from kinfill.schemas.base import Page
from kinfill.schemas.webhooks import DeliveryStatus, EventType, NewWebhook, Webhook, WebhookDelivery


class Webhooks:
    def __init__(self, connection: Connection):
        self._connection = connection

    def create(self, url: str, events: Sequence[EventType]) -> NewWebhook:
        """The signing secret is returned only here."""
        return self._connection.post_json(NewWebhook, "/webhooks", {"url": url, "events": events})

    def list(self, *, limit: int | None = None) -> Sequence[Webhook]:
        return self._connection.fetch_pages(Page[Webhook], "/webhooks", limit)

    def get(self, id: str) -> Webhook:
        return self._connection.get(Webhook, build_path("webhooks", id))

    def list_deliveries(
        self, id: str, *, status: DeliveryStatus | None = None, limit: int | None = 100
    ) -> Sequence[WebhookDelivery]:
        path = build_path("webhooks", id, "deliveries")
        return self._connection.fetch_pages(Page[WebhookDelivery], path, limit, status=status)

    def delete(self, id: str) -> None:
        self._connection.delete(build_path("webhooks", id))
