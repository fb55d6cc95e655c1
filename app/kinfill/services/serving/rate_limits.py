"""A token bucket for each limited key. Once a second it is charged for other processes' use."""

import math
import time
from collections import defaultdict
from collections.abc import Collection

from kinfill.errors import RateLimitedError
from kinfill.services.request.access import Principal
from kinfill.services.request.telemetry import TelemetryBuffer

_METRIC = "limited_requests"


class RateLimits:
    def __init__(self, telemetry: TelemetryBuffer):
        self._telemetry = telemetry
        self._buckets: dict[str, tuple[float, float]] = {}  # tokens, and when they were counted
        self._charged: defaultdict[str, float] = defaultdict(float)
        self._synced_at: float | None = None  # by time.monotonic

    def admit_request(self, principal: Principal, limit: int) -> None:
        tokens = self._consume_tokens(principal.key_id, limit, 0)
        if tokens < 1:
            raise RateLimitedError(
                f"This key is limited to {limit} requests a minute.",
                retry_after=math.ceil((1 - tokens) * 60 / limit),
            )
        self._consume_tokens(principal.key_id, limit, 1)
        self._charged[principal.key_id] += 1
        self._telemetry.counts[_METRIC, principal.project, principal.key_id, ""] += 1

    async def sync_usage(self, principals: Collection[Principal]) -> None:
        """Charge `principals` for what other processes admitted since the previous call."""
        if self._synced_at is not None and not any(key.rate_limit for key in principals):
            self._synced_at = time.monotonic()
            return
        # Every key's total is tracked, as `principals` lacks keys until the cache has loaded.
        totals = await self._telemetry.read_totals(_METRIC)
        now = time.monotonic()
        if self._synced_at is not None:  # the first totals are lifetime usage
            # After a long interval, only the last minute's fraction of the usage counts.
            fraction = 60 / max(now - self._synced_at, 60)
            for principal in principals:
                usage = totals.get(principal.key_id, 0) - self._charged[principal.key_id]
                if principal.rate_limit and usage > 0:
                    self._consume_tokens(principal.key_id, principal.rate_limit, fraction * usage)
        self._charged, self._synced_at = defaultdict(float, totals), now

    def _consume_tokens(self, key_id: str, limit: int, amount: float) -> float:
        now = time.monotonic()
        tokens, updated_at = self._buckets.get(key_id, (limit, now))
        tokens = min(tokens + (now - updated_at) * limit / 60, limit) - amount
        self._buckets[key_id] = tokens, now
        return tokens
