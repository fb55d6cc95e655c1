"""HTTP requests to the service, retried where that is safe."""

import logging
import random
import secrets
import time
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, BinaryIO

import httpx
from pydantic import BaseModel, TypeAdapter, ValidationError

from kinfill.client.address import LOOPBACK, find_key
from kinfill.client.encoding import to_json
from kinfill.client.errors import build_response_error
from kinfill.errors import (
    InvalidInputError,
    KinfillError,
    NotFoundError,
    RetryLaterError,
    UnauthorizedError,
    UnavailableError,
)
from kinfill.schemas.base import Name, Page

Query = Mapping[str, Any] | None

_CONNECT_SECONDS = 10
_INITIAL_DELAY, _MAX_DELAY = 0.1, 5
# A URL that has never responded is more likely wrong than restarting.
_UNKNOWN_SERVICE_SECONDS = 1
_SILENT_SECONDS = 2
_PAGE_ROWS = 1000
_name = TypeAdapter(Name)

log = logging.getLogger(__name__)


def build_path(*parts: str | int) -> str:
    """A path. A part such as `..` or `a/b` would lead to another resource, so it is rejected."""
    try:
        return "".join(f"/{_name.validate_python(str(part))}" for part in parts)
    except ValidationError:
        raise InvalidInputError(
            "A name or id starts with a letter or digit, and holds up to 100 letters, digits, "
            "dots, dashes and underscores."
        ) from None


def parse_response[Body: BaseModel](kind: type[Body], response: httpx.Response) -> Body:
    try:
        return kind.model_validate_json(response.content)
    except ValidationError:
        raise build_unexpected_error(response) from None


def build_unexpected_error(response: httpx.Response) -> KinfillError:
    return KinfillError(f"{response.url} did not answer as kinfill does.", code="unexpected_answer")


class Connection:
    def __init__(
        self,
        url: httpx.URL,
        key: str | None,
        data_dir: Path | None,
        timeout: float | None,
        retry_seconds: float,
        transport: httpx.BaseTransport | None,
    ):
        self.url, self.timeout = url, timeout
        self._key, self._data_dir = key, data_dir
        self._retry_seconds = retry_seconds
        self._has_answered = False
        self._http = httpx.Client(
            base_url=url,
            timeout=httpx.Timeout(timeout, connect=_CONNECT_SECONDS),
            transport=transport,
            trust_env=url.host not in LOOPBACK,  # HTTP_PROXY would receive a local key
        )
        with suppress(UnauthorizedError):  # health needs no key, and a first start may yet make it
            self._set_authorization()

    def close(self) -> None:
        self._http.close()

    def get[Body: BaseModel](self, kind: type[Body], path: str) -> Body:
        return parse_response(kind, self.send("GET", path))

    def post_json[Body: BaseModel](
        self, kind: type[Body], path: str, body: Mapping[str, Any]
    ) -> Body:
        """Fields that are None are left to the service's defaults."""
        fields = {name: value for name, value in body.items() if value is not None}
        return parse_response(kind, self.send("POST", path, content=to_json(fields)))

    def upload_file[Body: BaseModel](
        self, kind: type[Body], path: str, file: Path | bytes, query: Query
    ) -> Body:
        if isinstance(file, bytes) or not file.is_file():  # a pipe can be read only once
            content = file if isinstance(file, bytes) else file.read_bytes()
            return parse_response(kind, self.send("POST", path, query, content, is_json=False))
        with file.open("rb") as stream:
            return parse_response(kind, self.send("POST", path, query, stream, is_json=False))

    def download_file(self, path: str, sink: BinaryIO, query: Query = None) -> None:
        def save_body(response: httpx.Response) -> None:
            sink.seek(0)
            sink.truncate()
            sink.writelines(response.iter_bytes())

        self.send("GET", path, query, read=save_body)

    def delete(self, path: str) -> None:
        try:
            self.send("DELETE", path)
        except NotFoundError as error:
            if error.code != "already_deleted":
                raise

    def fetch_pages[Body: BaseModel](
        self, kind: type[Page[Body]], path: str, limit: int | None, **query: str | None
    ) -> list[Body]:
        """The newest `limit` items of a list, or all of them."""
        items: list[Body] = []
        cursor = None
        while limit is None or len(items) < limit:
            page_size = _PAGE_ROWS if limit is None else min(_PAGE_ROWS, limit - len(items))
            page = parse_response(
                kind, self.send("GET", path, {**query, "limit": page_size, "cursor": cursor})
            )
            items += page.data
            if (cursor := page.next_cursor) is None:
                break
        return items

    def is_available(self, path: str) -> bool:
        """Whether a single request to a public route succeeds."""
        try:
            return self._http.get(path, timeout=_CONNECT_SECONDS).is_success
        except httpx.RequestError:
            return False

    def send(
        self,
        method: str,
        path: str,
        query: Query = None,
        content: bytes | BinaryIO | None = None,
        *,
        is_json: bool = True,
        read: Callable[[httpx.Response], object] = httpx.Response.read,
    ) -> httpx.Response:
        self._set_authorization()
        params = {name: value for name, value in (query or {}).items() if value is not None}
        headers = {}
        if content is not None:
            headers["Content-Type"] = "application/json" if is_json else "application/octet-stream"
        if method == "POST":
            headers["Idempotency-Key"] = secrets.token_hex(16)
        failing_since, delay, maybe_done = None, _INITIAL_DELAY, False
        while True:
            if content is not None and not isinstance(content, bytes):
                content.seek(0)
            request = self._http.build_request(
                method, path, params=params, content=content, headers=headers
            )
            try:
                return self._send_once(request, read)
            except NotFoundError:
                if method == "DELETE" and maybe_done:
                    detail = "It is gone: the answer to an earlier try at deleting it was lost."
                    raise NotFoundError(detail, code="already_deleted") from None
                raise
            except RetryLaterError as error:
                maybe_done |= error.code in ("no_answer", "unexpected_answer")
                failing_since = failing_since or time.monotonic()
                # Jitter keeps clients that were rejected together from retrying together.
                wait = error.retry_after + delay * random.uniform(0.5, 1)
                if time.monotonic() + wait - failing_since > self._get_retry_timeout():
                    raise
                if wait > _SILENT_SECONDS:
                    log.warning("kinfill: trying again in %.0f s, after %r.", wait, error.code)
            time.sleep(wait)
            delay = min(2 * delay, _MAX_DELAY)

    def _send_once(
        self, request: httpx.Request, read: Callable[[httpx.Response], object]
    ) -> httpx.Response:
        try:
            with closing(self._http.send(request, stream=True)) as response:
                self._has_answered = True
                if not response.is_success:
                    response.read()
                    raise build_response_error(response)
                read(response)
                return response
        except httpx.RequestError as error:
            unsent = isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
            raise UnavailableError(
                f"No answer from {self.url} ({str(error) or type(error).__name__}).",
                code="unreachable" if unsent else "no_answer",
                retry_after=0,
            ) from error

    def _get_retry_timeout(self) -> float:
        if self._has_answered:
            return self._retry_seconds
        return min(self._retry_seconds, _UNKNOWN_SERVICE_SECONDS)

    def _set_authorization(self) -> None:
        if "Authorization" not in self._http.headers:
            key = find_key(self.url, self._key, self._data_dir)
            self._http.headers.update({b"Authorization": f"Bearer {key}".encode()})
