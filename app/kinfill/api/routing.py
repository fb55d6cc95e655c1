"""How a route is declared: its scopes are enforced, and documented, from one statement."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import replace
from typing import Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, Header, Query, Request, Response
from fastapi.routing import APIRoute, iter_route_contexts
from pydantic import BaseModel
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.types import Receive, Send
from starlette.types import Scope as AsgiScope

from kinfill.api.bodies.json_decoding import decode_request
from kinfill.api.bodies.json_structure import JsonLimits
from kinfill.api.bodies.streaming import get_content_length, read_limited_body
from kinfill.schemas.keys import Scope
from kinfill.services.request.context import RequestContext
from kinfill.services.request.paging import CURSOR_PATTERN, Paging
from kinfill.services.runtime.runtime import Runtime

SCOPES = "x-scopes"


def describe_operation(
    summary: str,
    *scopes: Scope,
    errors: tuple[int, ...] = (),
    body: dict[str, Any] | None = None,
    content: dict[str, Any] | None = None,
) -> dict[str, Any]:
    """A route's arguments. It needs any one of `scopes`.

    `errors` are those beyond what every route can give. `body` and `content` describe, by media
    type, a request and a response that are not JSON.
    """
    arguments: dict[str, Any] = {
        "summary": summary,
        "responses": {status: {} for status in errors},
        "openapi_extra": {SCOPES: list(scopes)},
    }
    if body:
        arguments["openapi_extra"]["requestBody"] = {"required": True, "content": body}
    if content:
        arguments["responses"][200] = {"content": content}
        arguments["response_class"] = Response
    return arguments


class _ParsedRequest(Request):
    def __init__(self, request: Request, body: bytes, parsed: BaseModel):
        super().__init__(request.scope, request.receive)
        # FastAPI accepts an instance of the schema without validating it again.
        self._body, self._json = body, parsed


class GuardedRoute(APIRoute):
    """Checks the key's scope before any of the body is read."""

    async def handle(self, scope: AsgiScope, receive: Receive, send: Send) -> None:
        try:
            await super().handle(scope, receive, send)
        except HTTPException as error:
            if error.status_code == 405:  # FastAPI lists only the first matching route's methods
                error.headers = {"Allow": ", ".join(_list_methods(scope["app"], self.path))}
            raise

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        scopes = (self.openapi_extra or {})[SCOPES]

        async def handle_guarded(request: Request) -> Response:
            runtime = await _get_runtime(request)
            request.state.route = f"{request.method} {self.path}"
            request.state.principal.require_scope(*scopes)
            if self.body_field is None:
                response = await handle(request)
            else:
                schema: Any = self.body_field.field_info.annotation
                response = await _handle_json_body(handle, request, runtime, schema)
            if request.method != "GET" and "impute" not in scopes:  # it may change keys or aliases
                await runtime.refresh_caches()
            return response

        return handle_guarded


def _list_methods(api: FastAPI, path: str) -> list[str]:
    routes = (route for route in iter_route_contexts(api.routes) if route.path == path)
    methods = {method for route in routes for method in route.methods or ()}
    return sorted(methods | {"HEAD"} if "GET" in methods else methods)


async def _handle_json_body(
    handle: Callable[[Request], Awaitable[Response]],
    request: Request,
    runtime: Runtime,
    schema: type[BaseModel],
) -> Response:
    """Read the body as `/impute` does: bounded, strict about Unicode, whatever its media type."""
    limit = runtime.settings.max_request_bytes
    body_bytes = min(get_content_length(request.scope), limit)
    with runtime.admission.reserve_capacity(0, body_bytes, project=request.state.principal.project):
        body = await read_limited_body(request.scope, request.receive, limit)
        limits = JsonLimits.from_settings(runtime.settings)
        parsed = await asyncio.to_thread(decode_request, body, schema, limits)
        MutableHeaders(scope=request.scope)["content-type"] = "application/json"
        return await handle(_ParsedRequest(request, body, parsed))


def create_guarded_router(tag: str) -> APIRouter:
    return APIRouter(tags=[tag], route_class=GuardedRoute)


# Dependencies are `async` so that FastAPI does not give each a thread.
async def _get_runtime(request: Request) -> Runtime:
    runtime: Runtime = request.app.state.runtime
    return runtime


async def _build_context(request: Request) -> RequestContext:
    runtime, state = await _get_runtime(request), request.state
    await runtime.lookup_cache.require_database()
    return RequestContext(
        runtime.settings, runtime.database, runtime.queue, state.principal, state.request_id
    )


async def _build_idempotent_context(
    request: Request,
    idempotency_key: Annotated[
        str | None,
        Header(
            alias="Idempotency-Key",
            min_length=1,
            max_length=255,
            description="For 24 hours, a retry with the same value gets what the first try made.",
        ),
    ] = None,
) -> RequestContext:
    return replace(await _build_context(request), idempotency_key=idempotency_key)


async def _parse_paging(
    limit: Annotated[int, Query(ge=1, le=1000, description="The most items in a page.")] = 100,
    cursor: Annotated[
        str | None, Query(pattern=CURSOR_PATTERN, description="The last page's `next_cursor`.")
    ] = None,
) -> Paging:
    return Paging(limit, cursor)


RuntimeDep = Annotated[Runtime, Depends(_get_runtime)]
ContextDep = Annotated[RequestContext, Depends(_build_context)]
IdempotentContextDep = Annotated[RequestContext, Depends(_build_idempotent_context)]
PagingDep = Annotated[Paging, Depends(_parse_paging)]
