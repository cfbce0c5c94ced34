"""An S3 server on loopback, and a proxy that makes it slow or unreliable."""

import http.client
import json
import os
import shutil
import socket
import subprocess
import threading
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import s3fs
from moto.server import ThreadedMotoServer

from tests.support import ROOT

WEED = shutil.which("weed", path=f"{ROOT}/.tools/bin:{os.environ['PATH']}")
KEY, SECRET = "dummy-key-id", "dummy-secret-key"


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


@contextmanager
def s3_server(folder, patch):
    with (_seaweedfs if WEED else _moto)(folder) as port:
        settings = {"ACCESS_KEY_ID": KEY, "SECRET_ACCESS_KEY": SECRET, "ENDPOINT_URL": f"http://127.0.0.1:{port}"}
        for name, value in (settings | {"EC2_METADATA_DISABLED": "true"}).items():
            patch.setenv(f"AWS_{name}", value)
        storage, deadline = s3fs.S3FileSystem(use_listings_cache=False), time.monotonic() + 90
        while True:
            try:
                storage.makedirs("archive", exist_ok=True)
                storage.pipe("archive/ready", b"yes" * 1000)
                break
            except Exception:
                assert time.monotonic() < deadline
        yield storage


@contextmanager
def _moto(_):
    server = ThreadedMotoServer("127.0.0.1", port := free_ports(1)[0], verbose=False)
    server.start()
    try:
        yield port
    finally:
        server.stop()


@contextmanager
def _seaweedfs(folder):
    identity = {"name": "tests", "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
    (folder / "users.json").write_text(json.dumps({"identities": [identity]}))
    names = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    ports = free_ports(len(names))
    options = "-ip=127.0.0.1 -master.telemetry=false -master.peers=none -s3 -s3.port.iceberg=0 -volume.max=100"
    options += " -master.volumeSizeLimitMB=256 -volume.minFreeSpace=0"
    command = [WEED, "server", f"-dir={folder}", f"-s3.config={folder}/users.json", *options.split()]
    with (folder / "log").open("w") as log:
        server = subprocess.Popen(
            [*command, *map("-{}={}".format, names, ports, strict=True)], stdout=log, stderr=log, cwd=folder
        )
    try:
        while server.poll() is None:
            with suppress(OSError), socket.create_connection(("127.0.0.1", ports[0])):
                break
            time.sleep(0.1)
        assert server.poll() is None, (folder / "log").read_text()
        yield ports[0]
    finally:
        server.kill()
        server.wait()


@contextmanager
def proxy(fault=lambda method, path: None):
    """Gives storage options that lead through it, and the requests seen. A fault is "throttle", "drop" or a delay."""
    target, seen = urlsplit(os.environ["AWS_ENDPOINT_URL"]).netloc, []

    class Handler(BaseHTTPRequestHandler):
        def forward(self):
            seen.append((self.command, self.path, self.headers["Range"]))
            body = self.rfile.read(int(self.headers["Content-Length"] or 0))
            if (trouble := fault(self.command, self.path)) == "throttle":
                return self.send_error(503)
            time.sleep(trouble if isinstance(trouble, float) else 0)
            with closing(http.client.HTTPConnection(target)) as upstream, suppress(ConnectionError):
                upstream.request(self.command, self.path, body, dict(self.headers))
                content = (answer := upstream.getresponse()).read()
                self.send_response_only(answer.status)
                for name, value in answer.getheaders():
                    if name.lower() != "transfer-encoding":
                        self.send_header(name, value)
                self.end_headers()
                self.wfile.write(content[: len(content) // 2] if trouble == "drop" else content)
            return None

        do_GET = do_HEAD = do_PUT = do_DELETE = forward

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield {"endpoint_url": f"http://127.0.0.1:{server.server_port}"}, seen
        finally:
            server.shutdown()
