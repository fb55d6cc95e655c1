"""Create, list and delete a project's webhooks, and list their deliveries."""

from datetime import UTC, datetime

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from kinfill.db.base import new_id
from kinfill.db.tables.webhooks import DeliveryRow, WebhookRow
from kinfill.errors import ConflictError
from kinfill.schemas.base import Page
from kinfill.schemas.webhooks import (
    DeliveryStatus,
    NewWebhook,
    Webhook,
    WebhookDelivery,
    WebhookMessage,
    WebhookRequest,
)
from kinfill.services.request.context import RequestContext
from kinfill.services.request.paging import Paging, fetch_page
from kinfill.services.webhooks.destinations import parse_destination
from kinfill.services.webhooks.signing import encode_secret, generate_signing_key

MAX_WEBHOOKS = 20


def create_webhook(context: RequestContext, request: WebhookRequest) -> NewWebhook:
    url = parse_destination(request.url, context.settings.webhook_hosts)

    def insert_row(session: Session) -> str:
        existing = select(func.count()).where(WebhookRow.project_id == context.project)
        if session.execute(existing).scalar_one() >= MAX_WEBHOOKS:
            raise ConflictError(
                f"A project can have at most {MAX_WEBHOOKS} webhooks. Delete one first.",
                code="too_many_webhooks",
            )
        row = WebhookRow(
            id=new_id("hook"),
            project_id=context.project,
            url=str(url),
            events=list(dict.fromkeys(request.events)),
            signing_key=generate_signing_key(),
        )
        session.add(row)
        context.record_audit_event(session, "webhook.create", row.id)
        return row.id

    webhook_id = context.create_once(f"webhook {request.model_dump_json()}", insert_row)
    with context.database.begin_read() as session:
        row = _find_webhook(context, session, webhook_id)
        return NewWebhook(secret=encode_secret(row.signing_key), **dict(_describe_webhook(row)))


def get_webhook(context: RequestContext, webhook_id: str) -> Webhook:
    with context.database.begin_read() as session:
        return _describe_webhook(_find_webhook(context, session, webhook_id))


def list_webhooks(context: RequestContext, paging: Paging) -> Page[Webhook]:
    in_project = WebhookRow.project_id == context.project
    with context.database.begin_read() as session:
        return fetch_page(session, WebhookRow, in_project, paging, _describe_webhook)


def delete_webhook(context: RequestContext, webhook_id: str) -> None:
    with context.begin_project_write() as session:
        session.delete(_find_webhook(context, session, webhook_id))
        context.record_audit_event(session, "webhook.delete", webhook_id)


def list_deliveries(
    context: RequestContext, webhook_id: str, status: DeliveryStatus | None, paging: Paging
) -> Page[WebhookDelivery]:
    with context.database.begin_read() as session:
        filters = DeliveryRow.webhook_id == _find_webhook(context, session, webhook_id).id
        if status:
            filters &= DeliveryRow.status == status
        return fetch_page(session, DeliveryRow, filters, paging, _describe_delivery)


def _find_webhook(context: RequestContext, session: Session, webhook_id: str) -> WebhookRow:
    return context.find_row(session, WebhookRow, webhook_id, "webhook")


def _describe_webhook(row: WebhookRow) -> Webhook:
    return Webhook.model_validate(row, from_attributes=True)


def _describe_delivery(row: DeliveryRow) -> WebhookDelivery:
    return WebhookDelivery(
        id=row.id,
        message=WebhookMessage.model_validate_json(row.body),
        status=row.status,
        attempts=row.attempts,
        response_status=row.response_status,
        error=row.error,
        last_attempt_at=row.last_attempt_at,
        next_attempt_at=None if row.due_at is None else datetime.fromtimestamp(row.due_at, UTC),
        created_at=row.created_at,
    )
