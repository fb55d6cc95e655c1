"""The outermost layer: request ids, authentication, overload, counting and errors.

It handles `POST /impute` itself, because routing and dependencies would cost several times as
much as the imputation.
"""

import logging
import random
import re
from time import perf_counter

from fastapi import FastAPI
from pydantic import ValidationError
from starlette.types import Message, Receive, Scope, Send

from kinfill import logs
from kinfill.api.bodies.json_decoding import decode_request
from kinfill.api.bodies.json_parsing import SMALL_BODY_BYTES
from kinfill.api.bodies.json_structure import JsonLimits
from kinfill.api.bodies.streaming import (
    get_content_length,
    get_header,
    read_body,
    read_limited_body,
)
from kinfill.api.problems import build_problem_response
from kinfill.api.protocol import BODY_RECEIVED
from kinfill.errors import LimitExceededError, UnauthorizedError
from kinfill.schemas.impute import ImputeRequest
from kinfill.services.monitoring.metrics import count_request
from kinfill.services.request.access import Principal
from kinfill.services.runtime.runtime import Runtime

PUBLIC_PATHS = frozenset({"/health/live", "/health/ready", "/openapi.json", "/", "/docs"})
PUBLIC_PREFIXES = ("/console/",)

_IMPUTE = "POST /impute"
_JSON = (b"content-type", b"application/json")
_validate_impute_json = ImputeRequest.__pydantic_validator__.validate_json
_is_request_id = re.compile(rb"[\w.-]{1,64}").fullmatch

log = logging.getLogger(__name__)


class Gateway:
    def __init__(self, api: FastAPI, runtime: Runtime):
        self.api = api
        self.runtime = runtime
        self._json_limits = JsonLimits.from_settings(runtime.settings)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self.api(scope, receive, send)
            return
        if scope["type"] != "http":
            await send({"type": "websocket.close"})
            return
        start_time = perf_counter()
        request_id = _resolve_request_id(scope)
        if scope["path"] == "/impute" and scope["method"] == "POST":
            await self._handle_impute(scope, receive, send, request_id, start_time)
        else:
            await self._route_request(scope, receive, send, request_id, start_time)

    async def _handle_impute(
        self, scope: Scope, receive: Receive, send: Send, request_id: str, start_time: float
    ) -> None:
        runtime, principal = self.runtime, None
        try:
            principal = await runtime.authenticate_key(read_bearer_token(scope))
            runtime.charge_rate_limit(principal)
            principal.require_scope("impute")
            if not runtime.is_warm:
                runtime.require_ready()
            limit, length = runtime.settings.max_request_bytes, get_content_length(scope)
            if 0 < length <= min(limit, SMALL_BODY_BYTES):
                if scope.get(BODY_RECEIVED):  # skip the cost of a timer
                    content = await read_body(receive)
                else:
                    content = await read_limited_body(scope, receive, limit)
                try:  # one pass is quicker, but its errors lack the parsed value
                    request = _validate_impute_json(content)
                except ValidationError:
                    request = decode_request(content, ImputeRequest, self._json_limits)
                body = await runtime.imputer.impute_records(principal, request_id, request)
            else:
                with runtime.admission.reserve_capacity(
                    1, min(length, limit), project=principal.project
                ):
                    content = await read_limited_body(scope, receive, limit)
                    request = await runtime.imputer.threads.run_call(
                        principal.project, self._decode_impute, content
                    )
                    body = await runtime.imputer.impute_records(principal, request_id, request)
        except Exception as error:
            response, code = build_problem_response(error, request_id)
            await response(scope, receive, _Reply(send, request_id))
            self._record_response(
                _IMPUTE, principal, request_id, response.status_code, code, start_time
            )
            return
        headers = [_JSON, (b"content-length", b"%d" % len(body)), _build_id_header(request_id)]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": body})
        count_request(
            runtime.telemetry, principal.project, _IMPUTE, "200", perf_counter() - start_time
        )

    def _decode_impute(self, content: bytes) -> ImputeRequest:
        try:
            return decode_request(content, ImputeRequest, self._json_limits)
        except LimitExceededError as error:
            advice = "Send fewer records, or fill the whole table with POST /imputations."
            raise LimitExceededError(f"{error.detail} {advice}") from None

    async def _route_request(
        self, scope: Scope, receive: Receive, send: Send, request_id: str, start_time: float
    ) -> None:
        runtime, reply, path = self.runtime, _Reply(send, request_id), scope["path"]
        public = path in PUBLIC_PATHS or path.startswith(PUBLIC_PREFIXES)
        state = scope.setdefault("state", {})
        state.update(request_id=request_id, principal=None, route="other", problem=None)
        token = logs.request_id.set(request_id)
        try:
            if public:
                await self.api(scope, receive, reply)
            else:
                state["principal"] = await runtime.authenticate_key(read_bearer_token(scope))
                runtime.charge_rate_limit(state["principal"])
                with runtime.admission.reserve_capacity(project=state["principal"].project):
                    await self.api(scope, receive, reply)
        except Exception as error:
            if state["problem"] is None:  # Starlette raises again an error that it has handled
                response, state["problem"] = build_problem_response(error, request_id, path)
                if not reply.status:
                    await response(scope, receive, reply)
        finally:
            logs.request_id.reset(token)
        if not public:
            route, code = state["route"], state["problem"]
            self._record_response(
                route, state["principal"], request_id, reply.status, code, start_time
            )

    def _record_response(
        self,
        route: str,
        principal: Principal | None,
        request_id: str,
        status: int,
        code: str | None,
        start_time: float,
    ) -> None:
        """Only the route's template is logged: a path or query may hold anything."""
        seconds = perf_counter() - start_time
        project = principal.project if principal else ""
        count_request(self.runtime.telemetry, project, route, str(status), seconds)
        log_fields = {
            "request_id": request_id,
            "route": route,
            "status": status,
            "code": code,
            "key_id": principal and principal.key_id,
            "seconds": round(seconds, 4),
        }
        polling = status == 200 and route.startswith("GET")
        log.log(logging.DEBUG if polling else logging.INFO, "Answered a request.", extra=log_fields)


class _Reply:
    """A `send` that adds the `X-Request-ID` header and records the status."""

    def __init__(self, send: Send, request_id: str):
        self._send = send
        self._request_id = request_id
        self.status = 0

    async def __call__(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self.status = message["status"]
            headers = [*message.get("headers", ()), _build_id_header(self._request_id)]
            message = {**message, "headers": headers}
        await self._send(message)


def read_bearer_token(scope: Scope) -> bytes:
    scheme, _, secret = get_header(scope, b"authorization").partition(b" ")
    if scheme.lower() != b"bearer":
        raise UnauthorizedError("Send an API key as `Authorization: Bearer KEY`.")
    return secret.strip()


def _resolve_request_id(scope: Scope) -> str:
    supplied = get_header(scope, b"x-request-id")
    return (
        supplied.decode()
        if supplied and _is_request_id(supplied)
        else f"{random.getrandbits(80):020x}"
    )


def _build_id_header(request_id: str) -> tuple[bytes, bytes]:
    return b"x-request-id", request_id.encode()
