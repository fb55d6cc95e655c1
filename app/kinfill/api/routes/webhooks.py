from typing import Annotated

from fastapi import Query

from kinfill.api.routing import (
    ContextDep,
    IdempotentContextDep,
    PagingDep,
    create_guarded_router,
    describe_operation,
)
from kinfill.schemas.base import Id, Page
from kinfill.schemas.webhooks import (
    DeliveryStatus,
    NewWebhook,
    Webhook,
    WebhookDelivery,
    WebhookRequest,
)
from kinfill.services.webhooks import subscriptions

router = create_guarded_router("webhooks")


@router.post(
    "/webhooks", status_code=201, **describe_operation("Create a webhook", "admin", errors=(409,))
)
def create_webhook(context: IdempotentContextDep, request: WebhookRequest) -> NewWebhook:
    """Each event is posted to `url` as a `WebhookMessage`, signed as Standard Webhooks specifies.

    A host that the operator has not listed is refused with `webhook_host_not_allowed`, and a
    project's 21st webhook with `too_many_webhooks`.
    """
    return subscriptions.create_webhook(context, request)


@router.get("/webhooks", **describe_operation("List webhooks", "admin"))
def list_webhooks(context: ContextDep, paging: PagingDep) -> Page[Webhook]:
    return subscriptions.list_webhooks(context, paging)


@router.get("/webhooks/{id}", **describe_operation("Describe a webhook", "admin"))
def get_webhook(context: ContextDep, id: Id) -> Webhook:
    return subscriptions.get_webhook(context, id)


@router.delete("/webhooks/{id}", status_code=204, **describe_operation("Delete a webhook", "admin"))
def delete_webhook(context: ContextDep, id: Id) -> None:
    """Its deliveries are deleted with it, including the pending ones."""
    subscriptions.delete_webhook(context, id)


@router.get(
    "/webhooks/{id}/deliveries", **describe_operation("List a webhook's deliveries", "admin")
)
def list_webhook_deliveries(
    context: ContextDep,
    paging: PagingDep,
    id: Id,
    status: Annotated[
        DeliveryStatus | None, Query(description="Only the deliveries with this status.")
    ] = None,
) -> Page[WebhookDelivery]:
    """A delivery is kept for 30 days."""
    return subscriptions.list_deliveries(context, id, status, paging)
