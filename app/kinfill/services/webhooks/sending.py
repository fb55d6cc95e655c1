"""Post one signed message."""

import asyncio
import re
import ssl
import time
from collections.abc import Collection
from functools import cache
from typing import TYPE_CHECKING

from kinfill.errors import InvalidInputError
from kinfill.services.webhooks.attempts import Attempt, AttemptResult
from kinfill.services.webhooks.destinations import parse_destination
from kinfill.services.webhooks.signing import build_signature_headers

if TYPE_CHECKING:
    import httpx

TIMEOUT_SECONDS = 15


async def send_message(attempt: Attempt, allowed_hosts: Collection[str]) -> AttemptResult:
    # In a thread, as the first call imports httpx and reads the system's certificates.
    transport = await asyncio.to_thread(_create_transport)
    import httpx

    try:
        url = parse_destination(attempt.url, allowed_hosts)
    except InvalidInputError:
        return AttemptResult("host_not_allowed")
    headers = {"content-type": "application/json", "user-agent": "kinfill"}
    headers |= build_signature_headers(
        attempt.signing_key, attempt.delivery_id, int(time.time()), attempt.body
    )
    request = httpx.Request("POST", url, headers=headers, content=attempt.body)
    try:
        async with transport, asyncio.timeout(TIMEOUT_SECONDS):
            response = await transport.handle_async_request(request)
            await response.aclose()  # the body is unused, and could be endless
    except TimeoutError:
        return AttemptResult("timeout")
    except (httpx.TransportError, OSError) as error:
        return AttemptResult("tls_failed" if _is_tls_error(error) else "connection_failed")
    retry_after = re.fullmatch(r"[0-9]{1,9}", response.headers.get("retry-after", ""))
    return AttemptResult(
        None if response.is_success else "http_status",
        response.status_code,
        int(retry_after[0]) if retry_after else 0,
    )


def _create_transport() -> httpx.AsyncHTTPTransport:
    """Unlike a client, a transport has no redirects, proxy variables, cookies or `.netrc`."""
    import httpx

    return httpx.AsyncHTTPTransport(verify=_load_tls_context())


@cache
def _load_tls_context() -> ssl.SSLContext:
    """The system's authorities rather than httpx's own, so that a private one can be added."""
    return ssl.create_default_context()


def _is_tls_error(error: BaseException | None) -> bool:
    while error and not isinstance(error, ssl.SSLError):
        error = error.__cause__ or error.__context__
    return error is not None
