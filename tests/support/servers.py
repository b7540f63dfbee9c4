"""Other programs that tests run, on loopback."""

import json
import socket
import subprocess
import threading
import urllib.error
import urllib.request
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from socketserver import BaseRequestHandler, ThreadingTCPServer

from rackwise.sandbox.distribution import cache_folder

ROOT = Path(__file__).parents[2]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]


@contextmanager
def background(log, *command):
    with log.open("ab") as output:
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=output, stdin=subprocess.DEVNULL)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def http(url, body=None, context=None, **headers):
    """The status and the text; 0 if nothing answers."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context))
    try:
        with opener.open(urllib.request.Request(url, body, headers), timeout=30) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()
    except OSError as error:
        return 0, str(error)


@contextmanager
def answering(respond, tls=None):
    """An HTTP server, or with a TLS context an HTTPS one. `respond(headers, body)` gives a status and a text."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.headers["Path"] = self.path.partition("?")[0]
            status, text = respond(self.headers, self.rfile.read(int(self.headers.get("Content-Length", 0))).decode())
            self.send_response(status)
            self.end_headers()
            self.wfile.write(text.encode())

        do_GET = do_POST  # noqa: N815

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def answering_json(respond):
    """`respond(path)` gives a status and a document."""

    def as_text(headers, _):
        status, document = respond(headers["Path"])
        return status, json.dumps(document)

    return answering(as_text)


@contextmanager
def dripping(opening, drop):
    """A server that sends `opening`, then `drop` again and again. Gives its URL and the connections that it took."""
    over, taken = threading.Event(), []

    class Handler(BaseRequestHandler):
        def handle(self):
            taken.append(self.client_address)
            with suppress(OSError):
                self.request.sendall(opening)
                while not over.wait(0.02):
                    self.request.sendall(drop)

    with ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}", taken
        finally:
            over.set()
            server.shutdown()


def from_maven(*coordinates, dependencies=True):
    """A folder with these artifacts' jars, fetched once."""
    folder = cache_folder() / "test-jars" / coordinates[0].replace(":", "-")
    if not (folder / "fetched").exists():
        folder.mkdir(parents=True, exist_ok=True)
        entry = "<groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version>"
        listed = "".join(f"<dependency>{entry.format(*each.split(':'))}</dependency>" for each in coordinates)
        own = "<modelVersion>4.0.0</modelVersion><groupId>t</groupId><artifactId>t</artifactId><version>1</version>"
        (folder / "pom.xml").write_text(f"<project>{own}<dependencies>{listed}</dependencies></project>")
        flags = "-DoutputDirectory=libs", "-DincludeScope=runtime", f"-DexcludeTransitive={not dependencies}"
        subprocess.run(["mvn", "-q", "-B", "dependency:copy-dependencies", *flags], cwd=folder, check=True)
        (folder / "fetched").touch()
    return folder / "libs"


def build_plugin(folder):
    """Against Kafka 3.7, as one jar serves every later version."""
    from rackwise.sandbox.distribution import find_distribution

    libs = find_distribution("3.7.2", False, print).libs
    subprocess.run([ROOT / "plugin" / "build", libs, folder / "policy.jar"], check=True)
    return folder / "policy.jar", libs
