"""Deliver the outbox from an API process. Each webhook has its own tasks, and blocks no other."""

import asyncio
import logging
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from kinfill.db.connection import Database
from kinfill.services.webhooks.attempts import claim_attempt, find_due_webhooks, record_result
from kinfill.services.webhooks.sending import send_message
from kinfill.settings import Settings

MAX_WEBHOOK_SENDERS = 4
_DRAIN_SECONDS = 2

log = logging.getLogger(__name__)


class WebhookDispatcher:
    def __init__(self, settings: Settings, database: Database):
        self._allowed_hosts = settings.webhook_hosts
        self._database = database
        # One thread, so that any number of senders take one connection from the pool.
        self._database_thread = ThreadPoolExecutor(1, thread_name_prefix="webhooks")
        self._senders: dict[asyncio.Task[None], str] = {}  # with the id of each one's webhook
        self._is_closing = False

    async def start_senders(self) -> None:
        """Add a sender for each webhook that has a delivery due. Call it periodically."""
        webhook_ids = await self._run_transaction(find_due_webhooks)
        sender_counts = Counter(self._senders.values())
        for webhook_id in webhook_ids:
            if sender_counts[webhook_id] < MAX_WEBHOOK_SENDERS:
                sender = asyncio.create_task(self._send_due_messages(webhook_id))
                self._senders[sender] = webhook_id
                sender.add_done_callback(self._senders.pop)

    async def close(self) -> None:
        """Let attempts finish briefly. One that is interrupted is repeated after its lease."""
        self._is_closing = True
        if self._senders:
            await asyncio.wait(self._senders, timeout=_DRAIN_SECONDS)
        for sender in self._senders:
            sender.cancel()
        self._database_thread.shutdown(wait=False, cancel_futures=True)

    async def _send_due_messages(self, webhook_id: str) -> None:
        try:
            while not self._is_closing and (
                attempt := await self._run_transaction(claim_attempt, webhook_id)
            ):
                result = await send_message(attempt, self._allowed_hosts)
                await self._run_transaction(record_result, attempt, result)
                if result.error:
                    log_fields = {"webhook": webhook_id, "delivery": attempt.delivery_id}
                    log.warning("A webhook attempt failed.", extra=log_fields | result._asdict())
        except Exception:
            log.warning("A webhook sender failed.", exc_info=True, extra={"webhook": webhook_id})

    async def _run_transaction[Result](
        self, transaction: Callable[..., Result], *arguments: object
    ) -> Result:
        return await asyncio.get_running_loop().run_in_executor(
            self._database_thread, transaction, self._database, *arguments
        )
