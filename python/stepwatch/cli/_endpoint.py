"""The HTTP server of `stepwatch serve`."""

import contextlib
import ipaddress
import socket
import socketserver
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler

from stepwatch import Error

_PLAIN = "text/plain; charset=utf-8"
_METRICS = "text/plain; version=0.0.4; charset=utf-8"


class MetricsServer(socketserver.ThreadingTCPServer):
    """Not an `HTTPServer`, which asks DNS for its own name before it listens."""

    allow_reuse_address = True
    daemon_threads = True

    def __init__(self, host: str, port: int, metrics: Callable[[], str]) -> None:
        self.metrics = metrics
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        self.address_family = family
        super().__init__((str(address[0]), port), _Handler)
        bound, port = self.socket.getsockname()[:2]
        self.is_loopback = ipaddress.ip_address(bound).is_loopback
        self.url = f"http://{f'[{bound}]' if ':' in bound else bound}:{port}/metrics"


class _Handler(BaseHTTPRequestHandler):
    server: MetricsServer
    timeout = 30  # of a client that says nothing

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):  # a scraper that gave up
            super().handle()

    def do_GET(self) -> None:
        if self.path.partition("?")[0] != "/metrics":
            self._answer(HTTPStatus.NOT_FOUND, _PLAIN, "stepwatch's metrics are at /metrics\n")
            return
        try:
            text = self.server.metrics()
        except Error as error:
            self._answer(HTTPStatus.SERVICE_UNAVAILABLE, _PLAIN, f"{error}\n")
        else:
            self._answer(HTTPStatus.OK, _METRICS, text)

    def _answer(self, status: HTTPStatus, content_type: str, text: str) -> None:
        body = text.encode()
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        """A line for each scrape would fill a log."""
