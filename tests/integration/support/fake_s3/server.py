"""The HTTP side of the fake S3: connections, the record of requests, and the choice of fault."""

import contextlib
import fnmatch
import socket
import struct
import threading
import time
import traceback
from dataclasses import dataclass
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote

from sandbox.process import reserve_ports
from sandbox.s3_client import S3Server

from .faults import Hold
from .messages import Request
from .store import Store


def _matches(request, operations, key):
    return (any(fnmatch.fnmatchcase(request.operation, name) for name in operations.split("|"))
            and fnmatch.fnmatchcase(request.key, key))


@dataclass
class Hook:
    operations: str
    fault: object
    key: str
    where: object
    times: int | None
    hits: int = 0

    def takes(self, request):
        return (self.hits != self.times and _matches(request, self.operations, self.key)
                and self.where(request))


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def handle(self):
        connections = self.server.fake.connections
        connections.add(self.connection)
        with contextlib.suppress(OSError):
            super().handle()
        connections.discard(self.connection)

    def serve(self):
        path, _, query = self.requestline.split(" ")[1].partition("?")
        bucket, _, key = path[1:].partition("/")
        request = Request(self.command, bucket, unquote(key),
                          dict(parse_qsl(query, keep_blank_values=True)), self.headers,
                          self.client_address[1], time.monotonic())
        self.server.fake.record.append(request)
        length = int(self.headers["Content-Length"] or 0)
        request.body = self.rfile.read(length)
        if len(request.body) < length:
            raise ConnectionAbortedError
        self.send(self.server.fake.respond(request))

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = serve

    def send(self, response):
        if response.reset:
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.connection.close()  # Before the server's own orderly shutdown.
            self.close_connection = True
            return
        self.send_response_only(response.status)
        now = formatdate(time.time() + self.server.fake.clock_offset, usegmt=True)
        for name, value in {"Date": now, "Content-Length": len(response.body),
                            **response.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(response.body[:response.cut_at])
        if response.resume:
            response.resume.wait()
        if response.cut_at is not None:
            self.close_connection = True


class Listener(ThreadingHTTPServer):
    request_queue_size = 1024

    def handle_error(self, request, client_address):
        self.fake.crashes.append(traceback.format_exc())


class FakeS3(Store):
    def __init__(self, name="bucket"):
        super().__init__(name)
        self.port = reserve_ports()
        self.server = S3Server(f"http://127.0.0.1:{self.port}", "fake-access", "fake-secret-key")
        self.url = f"s3://{name}"
        self.record = []  # Every request, in order of arrival.
        self.connections = set()
        self.crashes = []
        self._hooks = []
        self._hook_lock = threading.Lock()
        self._listener = None
        self.up()

    def on(self, operations, fault, key="*", where=lambda request: True, times=None):
        """Answer matching requests with a fault, `times` times or for ever. The first hook wins.

        `operations` is S3 operation names joined by "|". They and `key` are globs.
        """
        self._hooks.append(Hook(operations, fault, key, where, times))
        return self._hooks[-1]

    def hold(self, operations, **conditions):
        return self.on(operations, Hold(), **conditions).fault

    def heal(self):
        """Drop every hook, and let held requests go."""
        hooks, self._hooks = self._hooks, []
        for hook in hooks:
            if isinstance(hook.fault, Hold):
                hook.fault.release()

    def requests(self, operations="*", key="*"):
        return [request for request in self.record if _matches(request, operations, key)]

    def respond(self, request):
        with self._hook_lock:
            hook = next((hook for hook in self._hooks if hook.takes(request)), None)
            if hook:
                hook.hits += 1
        if hook:
            response = hook.fault(request, lambda: self.answer(request))
        else:
            response = self.answer(request)
        request.body = b""
        request.status = None if response.reset else response.status
        request.sent = 0 if request.method == "HEAD" else len(response.body[:response.cut_at])
        request.answered = time.monotonic()
        return response

    def up(self):
        self._listener = Listener(("127.0.0.1", self.port), Handler)
        self._listener.fake = self
        threading.Thread(target=self._listener.serve_forever, args=[0.1], daemon=True).start()

    def down(self):
        """Refuse new connections and break the open ones. The objects stay."""
        if self._listener:
            self._listener.shutdown()
            self._listener.server_close()
            self._listener = None
        for connection in list(self.connections):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
