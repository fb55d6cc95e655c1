"""uvicorn's HTTP protocol, with limits on a request's headers and fewer writes to the socket."""

import asyncio
from typing import Any, cast, override

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

BODY_RECEIVED = "kinfill.body_received"  # a scope key, set once `receive` cannot block
# A key of a request's state: a future that is done once the client leaves or shutdown begins.
CONNECTION_CLOSING = "connection_closing"
HEADER_TIMEOUT_SECONDS = 60.0
MAX_HEADER_BYTES = 2**20

_CHECKS_PER_TIMEOUT = 6


class _HeadCoalescer:
    """Stands in for a cycle's transport until the response's head leaves with its first bytes.

    uvicorn writes the two apart, which costs a small response a second system call and packet.
    """

    def __init__(self, cycle: RequestResponseCycle) -> None:
        self._cycle, self._transport, self._head = cycle, cycle.transport, b""

    def write(self, data: bytes) -> None:
        if not self._cycle.response_started:  # 100 Continue
            self._transport.write(data)
        elif not self._head:
            self._head = data
        else:
            self._cycle.transport = self._transport
            self._transport.writelines((self._head, data))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)


class BoundedHttpProtocol(HttpToolsProtocol):
    """uvicorn's only timer runs between a response and the next byte received.

    A periodic check covers the other states in which no handler runs, at no cost per request: a
    new connection, incomplete headers, and the unread body of a rejected request.
    """

    @override
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._closing: asyncio.Future[None] = self.loop.create_future()
        self.app_state = {**self.app_state, CONNECTION_CLOSING: self._closing}
        self._header_byte_count = 0
        self._check_timeout(None, 0)

    @override
    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        self._announce_closing()
        super().connection_lost(exc)

    @override
    def shutdown(self) -> None:
        self._announce_closing()
        super().shutdown()

    @override
    def data_received(self, data: bytes | memoryview) -> None:
        super().data_received(data)
        cycle = self.cycle
        if cycle and cycle.scope is self.scope:
            self._header_byte_count = 0
            cast("dict[str, Any]", self.scope)[BODY_RECEIVED] = not cycle.more_body
        else:
            self._header_byte_count += len(data)
            if self._header_byte_count > MAX_HEADER_BYTES:
                self.send_400_response(f"The headers exceed {MAX_HEADER_BYTES:,} bytes.")

    def _announce_closing(self) -> None:
        if not self._closing.done():
            self._closing.set_result(None)

    @override
    def on_headers_complete(self) -> None:
        super().on_headers_complete()
        if self.scope["method"] != "HEAD":  # its response has no second write
            self.cycle.transport = cast(asyncio.Transport, _HeadCoalescer(self.cycle))

    def _check_timeout(self, previous_cycle: RequestResponseCycle | None, check_count: int) -> None:
        """`check_count` consecutive checks have found no handler running after `previous_cycle`."""
        cycle = self.cycle
        if self.timeout_keep_alive_task or (cycle and not cycle.response_complete):
            check_count = 0
        else:
            check_count = check_count + 1 if cycle is previous_cycle else 1
        if check_count > _CHECKS_PER_TIMEOUT:
            self.transport.close()
        self._timer: asyncio.TimerHandle = self.loop.call_later(
            HEADER_TIMEOUT_SECONDS / _CHECKS_PER_TIMEOUT, self._check_timeout, cycle, check_count
        )
