"""A webhook receiver on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from tests.support.waiting import wait_until


class Receiver:
    """Records each request, and answers with `status` and `headers` once `may_respond` is set."""

    def __init__(self, status=204, headers=(), tls_context=None):
        self.status, self.headers = status, dict(headers)
        self.messages = []
        self.may_respond = threading.Event()
        self.may_respond.set()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.receiver = self
        if tls_context:
            self._server.socket = tls_context.wrap_socket(self._server.socket, server_side=True)
        self.host = f"127.0.0.1:{self._server.server_port}"
        self.url = f"{'https' if tls_context else 'http'}://{self.host}/events"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def wait_for_messages(self, count):
        wait_until(lambda: len(self.messages) >= count, f"{count} webhook messages")
        return self.messages

    def close(self):
        self.may_respond.set()
        self._server.shutdown()
        self._server.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        receiver = self.server.receiver
        status = receiver.status
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        receiver.messages.append(
            SimpleNamespace(body=body, headers=headers, json=json.loads(body or "null"))
        )
        receiver.may_respond.wait()
        self.send_response(status)
        for name, value in receiver.headers.items():
            self.send_header(name, value)
        self.end_headers()

    do_GET = do_CONNECT = do_POST  # a followed redirect, or use as a proxy, is recorded too

    def log_message(self, *arguments):
        pass
