"""Which service to call, and with which key."""

import os
from pathlib import Path

import httpx

from kinfill.errors import InvalidInputError, UnauthorizedError

DEFAULT_URL = "http://127.0.0.1:8000"
LOOPBACK = ("127.0.0.1", "localhost", "::1")
_LOCAL_DEFAULTS = (DEFAULT_URL, "http://localhost:8000")


def find_url(url: str | None) -> httpx.URL:
    if url is None:
        url = os.environ.get("KINFILL_URL") or DEFAULT_URL
    try:
        found = httpx.URL(url.strip())
    except httpx.InvalidURL:
        found = httpx.URL()
    is_plain = found.host and not (found.userinfo or found.query or found.fragment)
    if found.scheme not in ("http", "https") or not is_plain or not 0 < (found.port or 1) < 2**16:
        raise InvalidInputError(
            f"The service's URL must be like {DEFAULT_URL}, with no user name or query."
        )
    return found


def find_key(url: httpx.URL, key: str | None, data_dir: Path | None) -> str:
    """The first key of a service on this machine goes elsewhere only if `data_dir` asks for it."""
    if key is None:
        key = _read_stored_key(data_dir) if data_dir else os.environ.get("KINFILL_KEY") or None
    if key is None:
        if str(url).rstrip("/") not in _LOCAL_DEFAULTS:
            raise UnauthorizedError(
                f"There is no API key for {url}. Set KINFILL_KEY, or name the data directory of "
                "a service on this machine."
            )
        key = os.environ.get("KINFILL_ADMIN_KEY") or _read_stored_key(os.getenv("KINFILL_DATA_DIR"))
    key = key.strip()
    if not (key and key.isprintable()):  # an HTTP library's own error would quote the key
        raise UnauthorizedError("The API key is empty, or holds a line break or the like.")
    return key


def _read_stored_key(data_dir: Path | str | None) -> str:
    from kinfill.settings import Settings

    # Not validated: the server's other settings are no concern of a client.
    directory = Path(data_dir or Settings.model_fields["data_dir"].default)
    try:
        return Settings.model_construct(data_dir=directory).admin_key_path.read_text()
    except OSError as error:
        raise UnauthorizedError(
            f"There is no API key ({error.filename}: {error.strerror}). Set KINFILL_KEY, or name "
            "the data directory of a service on this machine."
        ) from None
