"""The pad's HTTP server. Every path starts with the token:

GET  /TOKEN/[FILE]         the page and its files
POST /TOKEN/open           get the token to go on with
GET  /TOKEN/steps          what to show, as server-sent events; its end means the tab has closed
POST /TOKEN/NUMBER/ACTION  the answer to a step, with an ink file as the body
"""

import json
import re
import socketserver
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler

from biokey.capture.assets import TYPES, read_asset
from biokey.capture.conversation import Conversation
from biokey.ink.limits import MAX_BYTES

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
        "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
REFUSAL = b"This address is wrong or was used already. Each run of biokey gives a new one.\n"


class Server(socketserver.ThreadingTCPServer):
    # Not http.server's class, which looks up the machine's name and can stall for seconds.
    daemon_threads = True
    request_queue_size = 32

    def __init__(self, conversation: Conversation) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.conversation = conversation
        self.host = f"127.0.0.1:{self.server_address[1]}"


class Handler(BaseHTTPRequestHandler):
    server: Server
    timeout = 10
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        token, name = self._route()
        name = name or "index.html"
        if not token:
            self._reply(HTTPStatus.FORBIDDEN, REFUSAL)
        elif name == "steps":
            self._stream(token)
        elif name in TYPES:
            self._reply(HTTPStatus.OK, read_asset(name), TYPES[name])
        else:
            self._reply(HTTPStatus.NOT_FOUND)

    def do_POST(self) -> None:
        token, name = self._route()
        length = self.headers.get("Content-Length", "")
        if not token or "Origin" not in self.headers:
            self._reply(HTTPStatus.FORBIDDEN, REFUSAL)
        elif not re.fullmatch(r"[0-9]{1,20}", length):
            self._reply(HTTPStatus.LENGTH_REQUIRED)
        elif int(length) > MAX_BYTES:
            self._reply(HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
        elif name == "open":
            fresh = self.server.conversation.redeem(token)
            self._reply(HTTPStatus.OK if fresh else HTTPStatus.FORBIDDEN, (fresh or "").encode())
        elif match := re.fullmatch(r"([0-9]{1,9})/([a-z]+)", name):
            body = self.rfile.read(int(length))
            taken = self.server.conversation.answer(int(match[1]), match[2], body)
            self._reply(HTTPStatus.OK if taken else HTTPStatus.CONFLICT)
        else:
            self._reply(HTTPStatus.NOT_FOUND)

    def _route(self) -> tuple[str, str]:
        """The token and the rest of the path. The token is empty if the request is not welcome."""
        token, _, name = self.path.removeprefix("/").partition("/")
        origin = f"http://{self.server.host}"
        welcome = (
            self.headers.get_all("Host") == [self.server.host]  # Stops DNS rebinding.
            and self.headers.get_all("Origin", [origin]) == [origin]
            and self.server.conversation.admits(token)
        )
        return token if welcome else "", name

    def _stream(self, token: str) -> None:
        with self.server.conversation.page_open():
            self._reply(HTTPStatus.OK, None, "text/event-stream")
            for step in self.server.conversation.steps(token):
                # The comment between steps fails to send once the tab has closed.
                self.wfile.write(f"data: {json.dumps(step)}\n\n".encode() if step else b":\n")

    def _reply(self, status: int, body: bytes | None = b"", kind: str = "text/plain") -> None:
        self.send_response(status)
        self.send_header("Content-Type", f"{kind}; charset=utf-8")
        if body is not None:
            self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body or b"")

    def end_headers(self) -> None:
        for name, value in HEADERS.items():
            self.send_header(name, value)
        super().end_headers()

    def handle(self) -> None:
        with suppress(OSError):  # The browser may hang up at any time.
            super().handle()

    def version_string(self) -> str:
        return "biokey"

    def log_message(self, format: str, *args: object) -> None:
        """Log nothing: each path holds the token."""
