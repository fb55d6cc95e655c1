"""Serves the pages and their assets. They hold no data, so they need no key."""

from collections.abc import Awaitable, Callable
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path

from fastapi import FastAPI, Request, Response

_STATIC = Path(__file__).with_name("static")
# The package holds unmodified files of the npm package swagger-ui-dist.
_VIEWER = files("fastapi_swagger.resources")
_VIEWER_FILES = ("swagger-ui-bundle.js", "swagger-ui.css")
_PAGES = {"index.html": "/", "docs.html": "/docs"}
# Browsers refuse a module of another type, and `mimetypes` answers as the host is set up.
_MEDIA_TYPES = {
    ".html": "text/html",
    ".js": "text/javascript",
    ".css": "text/css",
    ".svg": "image/svg+xml",
}
_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",  # with no policy allowed, text cannot become markup
    "trusted-types 'none'",
)
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "Referrer-Policy": "no-referrer",
}


def mount_console(api: FastAPI) -> None:
    """Call it after the API's routes are added, so that they are matched first."""
    assets = {name: _VIEWER / name for name in _VIEWER_FILES}
    assets |= {file.relative_to(_STATIC).as_posix(): file for file in sorted(_STATIC.rglob("*"))}
    for name, file in assets.items():
        if media_type := _MEDIA_TYPES.get(Path(name).suffix):
            path, handler = _PAGES.get(name, f"/console/{name}"), _build_handler(file, media_type)
            api.add_route(path, handler, methods=["GET"], include_in_schema=False)


def _build_handler(file: Traversable, media_type: str) -> Callable[[Request], Awaitable[Response]]:
    content = file.read_bytes()

    async def serve_file(request: Request) -> Response:
        return Response(content, headers=_HEADERS, media_type=media_type)

    return serve_file
