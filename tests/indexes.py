"""Package indexes of tiny stand-in wheels, for the real uv to read: in a folder, on a server, and behind a proxy."""

import base64
import contextlib
import http.client
import http.server
import os
import platform
import select
import shutil
import socket
import subprocess
import sys
import threading
import zipfile
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit

import pytest

needs_uv = pytest.mark.skipif(sys.platform != "linux" or not find_spec("uv"), reason="needs Linux and uv")
PACKAGE = "nvfuser-cu121-torch25"


def isolate(monkeypatch, folder):
    """Leave pip and uv none of this machine's settings, and no index but `folder/index`."""
    for name in list(os.environ):
        if name.startswith(("UV_", "PIP_", "SSL_", "NETRC")) or name.upper().endswith(("_PROXY", "_CA_BUNDLE")):
            monkeypatch.delenv(name)
    settings = {
        "FUSEIR_CACHE": folder / "a cache",
        "UV_CACHE_DIR": folder / "uv",
        "UV_NO_CONFIG": 1,
        "UV_HTTP_RETRIES": 0,
        "UV_PYTHON_DOWNLOADS": "never",
        "UV_DEFAULT_INDEX": (folder / "index").as_uri(),
        "PIP_CONFIG_FILE": os.devnull,
        "PATH": f"{Path(sys.executable).resolve().parent}{os.pathsep}{os.environ['PATH']}",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, str(value))


def publish(index, name, version, files, tag="py3-none-any"):
    stem = f"{name.replace('-', '_')}-{version}"
    (index / name).mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(index / name / f"{stem}-{tag}.whl", "w") as wheel:
        for path, text in files.items():
            wheel.writestr(path, text)
        wheel.writestr(f"{stem}.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
        wheel.writestr(f"{stem}.dist-info/WHEEL", f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n")
        wheel.writestr(f"{stem}.dist-info/RECORD", "")
    link_files(index / name)


def link_files(project):
    names = [file.name for file in project.iterdir() if file.name != "index.html"]
    (project / "index.html").write_text("".join(f'<a href="{name}">{name}</a>' for name in names))


def publish_torch(index, version="2.5.1", cuda="12.4"):
    publish(index, "torch", version, {"torch/__init__.py": f"class version: cuda = {cuda!r}"})
    for name in ("numpy", "setuptools", "packaging"):
        publish(index, name, "2.0", {})


def publish_nvfuser(index, build, package=PACKAGE):
    python, label = f"cp3{sys.version_info.minor}", f"{build.partition('.dev')[0]}+gitabcdef{build[-1]}"
    files = {"nvfuser/__init__.py": "", "nvfuser/version.py": f"_version_str = {label!r}"}
    publish(index, package, build, files, f"{python}-{python}-linux_{platform.machine()}")


def certificates(folder):
    """Fills a folder with two authorities, and the first one's certificates for a server and a client."""
    if not shutil.which("openssl"):
        pytest.skip("needs the openssl program")
    signed = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1"
    for name, more in {"ca": "", "other": "", "server": signed, "client": signed}.items():
        new = f"-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} -keyout {name}.key -out {name}.pem"
        subprocess.run(f"openssl req -x509 {new} {more}".split(), cwd=folder, check=True, capture_output=True)
    (folder / "client.both").write_text((folder / "client.pem").read_text() + (folder / "client.key").read_text())
    return folder


def basic(login):
    return f"Basic {base64.b64encode(login.encode()).decode()}"


class Quiet(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@contextlib.contextmanager
def _serving(handler, tls=None):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.handle_error = lambda *_: None
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def served(folder, refusal=lambda request: None, tls=None):
    """Serves a folder, and gives the host and port. `refusal` may answer a request with a status instead."""

    class Handler(Quiet):
        def __init__(self, *arguments):
            super().__init__(*arguments, directory=folder)

        def send_head(self):
            return self.send_error(status) if (status := refusal(self)) else super().send_head()

    return _serving(Handler, tls)


def proxy_to(address, refusal=lambda request: None):
    """A proxy that takes every request to the one server at `address`, whatever it asks for."""
    host, port = address.split(":")

    class Handler(Quiet):
        def do_GET(self):
            if status := refusal(self):
                return self.send_error(status)
            with contextlib.closing(http.client.HTTPConnection(address)) as server:
                server.request("GET", urlsplit(self.path).path)
                answer = server.getresponse()
                self.send_response(answer.status)
                self.send_header("Content-Type", answer.headers["Content-Type"])
                self.end_headers()
                self.wfile.write(answer.read())

        def do_HEAD(self):
            self.send_error(405)

        def do_CONNECT(self):
            if status := refusal(self):
                return self.send_error(status)
            with socket.create_connection((host, int(port))) as server:
                self.send_response(200)
                self.end_headers()
                other = {self.connection: server, server: self.connection}
                while (ready := select.select(list(other), [], [], 30)[0]) and (data := ready[0].recv(1 << 16)):
                    other[ready[0]].sendall(data)

    return _serving(Handler)


@contextlib.contextmanager
def deaf_port():
    """An address on this machine that is held, and refuses every connection."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"
