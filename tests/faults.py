"""Proxies that inject faults in front of a real server."""

import json
import socket
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import httpx


@dataclass
class Reply:
    status: int = 200
    body: object = b""  # bytes, or an iterator of them
    headers: dict = field(default_factory=dict)

    def with_rows(self, change, **headers):
        document = json.loads(self.body)
        document["results"]["bindings"] = change(document["results"]["bindings"])
        return Reply(self.status, json.dumps(document).encode(), headers)


@dataclass
class Call:
    text: str
    is_update: bool
    headers: dict
    forward: object

    @property
    def is_pull(self):
        return "SELECT ?s ?p ?o WHERE" in self.text[:40] or "SELECT ?s ?o WHERE" in self.text[:40]


@contextmanager
def http_proxy(url, tamper):
    """`tamper` gives the Reply to each Call. Yields the proxy's address, and the calls so far."""
    calls, real = [], urlsplit(url)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())

            def forward():
                reply = upstream.post(
                    self.path, data=form, headers={"Accept": self.headers["Accept"]}
                )
                return Reply(reply.status_code, reply.content)

            calls.append(
                Call(next(iter(form.values()))[0], "update" in form, self.headers, forward)
            )
            if reply := tamper(calls[-1]):
                with suppress(OSError):
                    self.send_response(reply.status)
                    for name, value in reply.headers.items():
                        self.send_header(name.replace("_", "-"), value)
                    self.end_headers()
                    for part in [reply.body] if isinstance(reply.body, bytes) else reply.body:
                        self.wfile.write(part)

        def log_message(self, *_):
            pass

    with (
        httpx.Client(base_url=f"http://{real.netloc}", trust_env=False, timeout=60) as upstream,
        ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server,
    ):
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield real._replace(netloc=f"127.0.0.1:{server.server_port}").geturl(), calls
        server.shutdown()


@contextmanager
def bolt_proxy(url, cuts):
    """`cuts` gets what the client has sent so far and the bytes received, before each reply passes."""

    def relay(client):
        sent, received = bytearray(), 0
        with (
            client,
            socket.create_connection(("127.0.0.1", urlsplit(url).port)) as server,
            suppress(OSError),
        ):

            def requests():
                with suppress(OSError):
                    while data := client.recv(1 << 16):
                        sent.extend(data)
                        server.sendall(data)
                    server.shutdown(socket.SHUT_RDWR)

            threading.Thread(target=requests, daemon=True).start()
            while (data := server.recv(1 << 16)) and not cuts(
                sent, received := received + len(data)
            ):
                client.sendall(data)
            for end in (client, server):
                end.shutdown(socket.SHUT_RDWR)

    def accept():
        with suppress(OSError):
            while True:
                threading.Thread(target=relay, args=[listener.accept()[0]], daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield f"bolt://127.0.0.1:{listener.getsockname()[1]}"
        listener.shutdown(socket.SHUT_RDWR)
