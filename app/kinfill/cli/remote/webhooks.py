"""`kinfill webhooks`."""

from collections.abc import Sequence
from typing import Annotated, cast, get_args

import typer

from kinfill.cli.remote.common import (
    Limit,
    Quiet,
    Remote,
    Yes,
    confirm_action,
    create_group,
    with_remote,
)
from kinfill.cli.terminal import print_stdout, print_table
from kinfill.schemas.webhooks import DeliveryStatus, EventType, NewWebhook, Webhook, WebhookDelivery

app = create_group("Have the ends of jobs, and drift, posted to a URL.")

WebhookId = Annotated[str, typer.Argument(help="The webhook's id.")]
_EVENT_TYPES = get_args(EventType)


@app.command()
@with_remote
def create(
    remote: Remote,
    receiver: Annotated[
        str, typer.Argument(help="The URL to post to. Its host must be in KINFILL_WEBHOOK_HOSTS.")
    ],
    event: Annotated[
        list[str] | None,
        typer.Option(help=f"Repeat for each of {', '.join(_EVENT_TYPES)}. By default, all."),
    ] = None,
    quiet: Quiet = False,
) -> None:
    """Create a webhook. Its signing secret is shown only once."""
    events = cast("Sequence[EventType]", event or _EVENT_TYPES)  # the service validates them
    webhook = remote.client.webhooks.create(receiver, events)
    remote.print_response(webhook, _print_new_webhook, webhook.secret if quiet else "")


@app.command("list")
@with_remote
def list_webhooks(remote: Remote, limit: Limit = None) -> None:
    """List the webhooks, newest first."""
    remote.print_response(remote.client.webhooks.list(limit=limit), _print_webhooks)


@app.command("deliveries")
@with_remote
def list_deliveries(
    remote: Remote,
    id: WebhookId,
    status: Annotated[DeliveryStatus | None, typer.Option(help="Only those in this state.")] = None,
    limit: Limit = 100,
) -> None:
    """List a webhook's messages and the result of each, newest first."""
    deliveries = remote.client.webhooks.list_deliveries(id, status=status, limit=limit)
    remote.print_response(deliveries, _print_deliveries)


@app.command()
@with_remote
def delete(remote: Remote, id: WebhookId, yes: Yes = False) -> None:
    """Delete a webhook, with the messages that it has not sent."""
    confirm_action(f"Delete {id}?", yes)
    remote.client.webhooks.delete(id)
    remote.print_result(f"Deleted {id}.", deleted=id)


def _print_webhooks(webhooks: Sequence[Webhook]) -> None:
    rows = ((w.id, ",".join(w.events), w.disabled_at, w.url) for w in webhooks)
    print_table(("id", "events", "disabled", "url"), rows)


def _print_new_webhook(webhook: NewWebhook) -> None:
    _print_webhooks([webhook])
    print_stdout(f"The signing secret, which is not shown again: {webhook.secret}")


def _print_deliveries(deliveries: Sequence[WebhookDelivery]) -> None:
    rows = (
        (
            delivery.id,
            delivery.message.type,
            delivery.message.data.get("job"),
            delivery.status,
            delivery.attempts,
            delivery.response_status or delivery.error,
            delivery.next_attempt_at,
        )
        for delivery in deliveries
    )
    print_table(("id", "event", "job", "status", "attempts", "last result", "next attempt"), rows)
