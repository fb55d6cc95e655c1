"""Which URLs a webhook may post to."""

from collections.abc import Collection
from typing import TYPE_CHECKING

from kinfill.errors import InvalidInputError

if TYPE_CHECKING:
    import httpx

_DEFAULT_PORTS = {"http": 80, "https": 443}


def parse_destination(text: str, allowed_hosts: Collection[str]) -> httpx.URL:
    """Return the URL to send to. The check and the request share it, so they agree on its host."""
    import httpx

    try:
        url = httpx.URL(text)
        host = url.raw_host.decode("ascii") if url.host else ""
    except httpx.InvalidURL, ValueError:
        raise _build_url_error("`url` is not a valid URL.") from None
    if url.scheme not in _DEFAULT_PORTS or not host:
        raise _build_url_error("`url` must start with http:// or https:// and a host.")
    if url.userinfo:
        raise _build_url_error(
            "`url` must not hold a user name or password. The signature authenticates a message."
        )
    port = _DEFAULT_PORTS[url.scheme] if url.port is None else url.port
    if not 0 < port < 2**16:
        raise _build_url_error("The port of `url` must be from 1 to 65535.")
    host = f"[{host.lower()}]" if ":" in host else host
    if host not in allowed_hosts and f"{host}:{port}" not in allowed_hosts:
        raise InvalidInputError.at(
            ["url"],
            f"Neither `{host}` nor `{host}:{port}` is in KINFILL_WEBHOOK_HOSTS. "
            "Ask the service's operator to list it.",
            code="webhook_host_not_allowed",
        )
    return url


def _build_url_error(detail: str) -> InvalidInputError:
    return InvalidInputError.at(["url"], detail, code="invalid_request")
