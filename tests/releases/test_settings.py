"""Listing and installing under pip's and uv's settings, against servers on this machine."""

import contextlib
import json
import shutil
import ssl
from urllib.parse import quote

import pytest
from indexes import basic, certificates, deaf_port, isolate, needs_uv, proxy_to, publish_nvfuser, publish_torch, served

from fuseir.releases import configuration
from fuseir.releases.settings import without_credentials

pytestmark = needs_uv
BUILD = "0.2.23.dev20241202"
MARK = "Zq7tadpole"
PASSWORD = f"{MARK}@/:x"
LOGIN = f"ci:{quote(PASSWORD, safe='')}"


class Machine:
    """A user's settings, and the servers that they name."""

    def __init__(self, folder, monkeypatch, fuseir, stack):
        self.folder, self.fuseir, self.enter, self._monkeypatch = folder, fuseir, stack.enter_context, monkeypatch
        self.both, self.torch, self.nvfuser = (folder / name for name in ("both", "torch", "nvfuser"))
        for index in (self.both, self.torch):
            publish_torch(index)
        for index in (self.both, self.nvfuser):
            publish_nvfuser(index, BUILD)

    def configure(self, settings, **places):
        """Names in capitals, and proxies, are variables. The others are files under the home folder."""
        for name, text in settings.items():
            text = text.format(login=LOGIN, password=PASSWORD, **places)
            if name.isupper() or name.endswith("_proxy"):
                self._monkeypatch.setenv(name, text)
            else:
                (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
                (self.folder / name).write_text(text)

    def run(self, *arguments):
        ran = self.fuseir("releases", *arguments)
        assert MARK not in ran.out + ran.err
        kept = [path for name in ("a cache", "uv") for path in (self.folder / name).rglob("*") if path.is_file()]
        assert not [path for path in kept if not path.is_symlink() and MARK.encode() in path.read_bytes()]
        return ran

    def works(self):
        listed = self.run("list", "--json")
        assert [row["release"] for row in json.loads(listed.out)["releases"]] == [BUILD], listed.err
        installed = self.run("install", BUILD)
        assert installed.code == 0, installed.err
        return listed.err + installed.err

    def refusals(self):
        """What listing says, and what installing a build from the bundled table does."""
        listed, installed = self.run("list"), self.run("install", "0.2.23.dev20241201")
        assert installed.code == 2
        return listed.err, installed.err


@pytest.fixture
def machine(tmp_path, monkeypatch, fuseir):
    isolate(monkeypatch, tmp_path)
    for name in ("UV_DEFAULT_INDEX", "UV_NO_CONFIG", "PIP_CONFIG_FILE"):
        monkeypatch.delenv(name)
    for name, folder in {"HOME": "", "XDG_CONFIG_HOME": ".config", "XDG_CONFIG_DIRS": "xdg"}.items():
        monkeypatch.setenv(name, str(tmp_path / folder))
    files = configuration._pip_files
    monkeypatch.setattr(configuration, "_pip_files", lambda: [f for f in files() if tmp_path in f.absolute().parents])
    (tmp_path / "xdg/uv").mkdir(parents=True)
    (tmp_path / "xdg/uv/uv.toml").touch()
    # Whatever a test forgets to set, nothing leaves this machine.
    (tmp_path / "xdg/pip").mkdir(parents=True)
    (tmp_path / "xdg/pip/pip.conf").write_text(f"[global]\nindex-url = {tmp_path.as_uri()}/none\n")
    monkeypatch.chdir(tmp_path)
    # The stand-in wheels are for the Python that runs the tests.
    monkeypatch.setattr("fuseir.releases.install._find_python", lambda version: shutil.which("python3"))
    with contextlib.ExitStack() as stack:
        yield Machine(tmp_path, monkeypatch, fuseir, stack)


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    return certificates(tmp_path_factory.mktemp("keys"))


def tls(keys, wants_client=False):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(keys / "server.pem", keys / "server.key")
    if wants_client:
        context.load_verify_locations(keys / "ca.pem")
        context.verify_mode = ssl.CERT_REQUIRED
    return context


def needing_login(header="Authorization", status=401):
    return lambda request: None if request.headers[header] == basic(f"ci:{PASSWORD}") else status


PIP, UV = ".config/pip/pip.conf", ".config/uv/uv.toml"


@pytest.mark.parametrize(
    "settings",
    [
        {"PIP_INDEX_URL": "{torch}", "PIP_EXTRA_INDEX_URL": "{nvfuser}"},
        {"PIP_INDEX_URL": "{nvfuser}", "PIP_EXTRA_INDEX_URL": "missing {torch}"},
        {PIP: "[global]\nindex-url = {torch}\n[install]\nextra_index_url =\n  {torch}\n  {nvfuser}\n"},
        {".pip/pip.conf": "\ufeff[global]\r\nindex-url = {torch}\r\n", "PIP_EXTRA_INDEX_URL": "{nvfuser}"},
        {"PIP_CONFIG_FILE": "mine.conf", "mine.conf": "[global]\nindex-url = {torch}\nextra-index-url = {nvfuser}"},
        {"PIP_INDEX_URL": "{torch}", "PIP_FIND_LINKS": "missing nvfuser/nvfuser-cu121-torch25", "PIP_TIMEOUT": "9.5"},
        {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": "wheels"},
        {"UV_DEFAULT_INDEX": "{torch}", "UV_INDEX": "builds={nvfuser}"},
        {"UV_INDEX_URL": "{torch}", "UV_EXTRA_INDEX_URL": "./nvfuser"},
        {"UV_DEFAULT_INDEX": "{torch}", "PIP_EXTRA_INDEX_URL": "{nvfuser}"},
        {UV: '[[index]]\nurl = "{nvfuser}"\n[[index]]\nurl = "{torch}"\ndefault = true'},
        {UV: '[pip]\nindex-url = "{torch}"\nextra-index-url = ["{nvfuser}"]'},
        {"UV_CONFIG_FILE": "mine.toml", "mine.toml": 'no-index = true\nfind-links = ["wheels"]'},
    ],
    ids=lambda settings: "+".join(settings),
)
def test_further_indexes(machine, settings):
    (machine.folder / "wheels").mkdir()
    for wheel in machine.both.glob("*/*.whl"):
        shutil.copy(wheel, machine.folder / "wheels")
    torch, nvfuser = (f"http://{machine.enter(served(index))}" for index in (machine.torch, machine.nvfuser))
    machine.configure(settings, torch=torch, nvfuser=nvfuser)
    assert "warning" not in machine.works()


@pytest.mark.parametrize(("version", "cuda"), [("2.6.0", "12.4"), ("2.5.1+cpu", None), ("2.5.1+cu118", "11.8")])
def test_another_torch_on_an_extra_index_does_not_hide_the_right_one(machine, version, cuda):
    publish_torch(machine.folder / "extra", version, cuda)
    machine.configure({"PIP_INDEX_URL": "both", "PIP_EXTRA_INDEX_URL": "extra"})
    machine.works()


def test_an_index_that_has_torch_only_with_its_cuda_in_the_name(machine):
    publish_torch(machine.nvfuser, "2.5.1+cu121", "12.1")
    machine.configure({"PIP_INDEX_URL": "nvfuser"})
    machine.works()


def test_an_extra_index_of_pips_that_is_gone_is_named_and_passed_over(machine):
    gone = machine.enter(deaf_port())
    machine.configure({"PIP_INDEX_URL": "both", "PIP_EXTRA_INDEX_URL": "http://{login}@{gone}"}, gone=gone)
    said = machine.works()
    assert f"missing from the list: http://{gone}" in said and f"without one of pip's indexes: http://{gone}" in said


@pytest.mark.parametrize(
    "settings",
    [
        {"PIP_INDEX_URL": "http://{login}@{host}"},
        {PIP: "[global]\nindex-url = torch\nextra-index-url = http://{login}@{host}/"},
        {"PIP_INDEX_URL": "http://{host}", ".netrc": "machine 127.0.0.1 login ci password {password}\n"},
        {"UV_DEFAULT_INDEX": "http://{host}", "NETRC": "logins", "logins": "default login ci password {password}\n"},
        {"UV_DEFAULT_INDEX": "http://{login}@{host}"},
        {UV: 'index-url = "http://{login}@{host}"'},
        {
            UV: '[[index]]\nname = "my-firm"\nurl = "http://{host}"\ndefault = true',
            "UV_INDEX_MY_FIRM_USERNAME": "ci",
            "UV_INDEX_MY_FIRM_PASSWORD": "{password}",
        },
    ],
    ids=lambda settings: "+".join(settings),
)
def test_credentials(machine, settings):
    machine.configure(settings, host=machine.enter(served(machine.both, needing_login())))
    machine.works()


@pytest.mark.parametrize(
    "settings",
    [
        {"PIP_CERT": "{keys}/ca.pem"},
        {"PIP_CERT": "{keys}/ca.pem", "SSL_CERT_FILE": "{keys}/other.pem"},
        {"PIP_CERT": "{keys}/other.pem", "SSL_CERT_FILE": "{keys}/ca.pem"},
        {"PIP_CERT": "{keys}"},
        {PIP: "[global]\ncert = {keys}/ca.pem"},
        {"REQUESTS_CA_BUNDLE": "{keys}/ca.pem"},
        {"PIP_TRUSTED_HOST": "127.0.0.1"},
        {UV: 'allow-insecure-host = ["{host}"]'},
    ],
    ids=lambda settings: "+".join(settings),
)
def test_certificates(machine, keys, settings):
    host = machine.enter(served(machine.both, tls=tls(keys)))
    machine.configure({"PIP_INDEX_URL": "https://{host}", **settings}, host=host, keys=keys)
    machine.works()
    assert not any("PRIVATE KEY" in path.read_text() for path in machine.folder.glob("a cache/certificates/*"))


def test_a_clients_certificate(machine, keys):
    host = machine.enter(served(machine.both, tls=tls(keys, wants_client=True)))
    settings = "[global]\nindex-url = https://{host}\ncert = {keys}/ca.pem\nclient-cert = {keys}/client.both"
    machine.configure({PIP: settings}, host=host, keys=keys)
    machine.works()


def test_an_unknown_authority_is_refused(machine, keys):
    host = machine.enter(served(machine.both, tls=tls(keys)))
    machine.configure({"PIP_INDEX_URL": "https://{host}", "PIP_CERT": "{keys}/other.pem"}, host=host, keys=keys)
    assert all("certificate verify failed" in said for said in machine.refusals())


@pytest.mark.parametrize(
    ("scheme", "settings"),
    [
        ("http", {"PIP_PROXY": "http://{login}@{proxy}"}),
        ("https", {PIP: "[global]\nproxy = {login}@{proxy}"}),
        ("https", {"HTTPS_PROXY": "http://{login}@{proxy}"}),
        ("http", {"http_proxy": "http://{login}@{proxy}"}),
        ("https", {"ALL_PROXY": "http://{login}@{proxy}"}),
        ("https", {UV: 'https-proxy = "http://{login}@{proxy}"'}),
    ],
    ids=lambda value: "+".join(value) if isinstance(value, dict) else value,
)
def test_proxies(machine, keys, scheme, settings):
    host = machine.enter(served(machine.both, tls=tls(keys) if scheme == "https" else None))
    proxy = machine.enter(proxy_to(host, needing_login("Proxy-Authorization", 407)))
    # Only the proxy knows where the index really is.
    index = {"PIP_INDEX_URL": f"{scheme}://{machine.enter(deaf_port())}", "PIP_CERT": "{keys}/ca.pem"}
    machine.configure({**index, **settings}, proxy=proxy, keys=keys)
    machine.works()


def test_a_host_that_is_exempt_from_the_proxy(machine):
    settings = {"PIP_INDEX_URL": "http://{host}", "HTTP_PROXY": "http://{proxy}", "NO_PROXY": "127.0.0.1"}
    machine.configure(settings, host=machine.enter(served(machine.both)), proxy=machine.enter(deaf_port()))
    machine.works()


@pytest.mark.parametrize("variable", ["PIP_INDEX_URL", "UV_DEFAULT_INDEX", "PIP_EXTRA_INDEX_URL", "UV_INDEX"])
@pytest.mark.parametrize("answer", ["403 Forbidden", "401 Unauthorized"])
def test_a_refusal_is_reported_as_one(machine, variable, answer):
    host = machine.enter(served(machine.both, lambda request: int(answer[:3])))
    machine.configure({variable: "http://{login}@{host}"}, host=host)
    assert all(f"http://{host} answered {answer}" in said for said in machine.refusals())


@pytest.mark.parametrize("forbidden", ["/nvfuser-", "/numpy", ".whl"])
def test_a_refusal_of_one_package_or_file_is_reported_as_one(machine, forbidden):
    statuses = {}
    host = machine.enter(served(machine.both, lambda request: statuses.get(forbidden in request.path)))
    machine.configure({"PIP_INDEX_URL": "http://{login}@{host}"}, host=host)
    machine.run("list")
    statuses[True] = 403
    ran = machine.run("install", BUILD)
    assert ran.code == 2 and "403 Forbidden" in ran.err


def test_a_proxys_refusal_is_reported_as_one(machine):
    host = machine.enter(deaf_port())
    settings = {"PIP_INDEX_URL": "https://{host}", "PIP_PROXY": "http://{login}@{proxy}"}
    machine.configure(settings, host=host, proxy=machine.enter(proxy_to(host, lambda request: 403)))
    assert all(f"the proxy for https://{host} answered 403 Forbidden" in said for said in machine.refusals())


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({PIP: "index-url = http://{login}@127.0.0.1"}, "pip.conf is not valid"),
        ({UV: 'index-url = "http://{login}@127.0.0.1'}, "not valid TOML"),
        ({UV: 'index = "http://{login}@127.0.0.1"'}, "not written as uv expects"),
        ({"PIP_CERT": "missing.pem"}, "missing.pem, which does not exist"),
        ({"PIP_INDEX_URL": "http://{login}@127.0.0.1:port"}, "127.0.0.1:port"),
    ],
)
def test_a_broken_setting_is_named_and_not_quoted(machine, settings, reason):
    machine.configure(settings)
    assert all(reason in said for said in machine.refusals())


def test_a_listing_is_not_reused_under_other_settings(machine):
    publish_nvfuser(machine.nvfuser, "0.2.23.dev20241203")
    for index, build in (("both", BUILD), ("nvfuser", "0.2.23.dev20241203")):
        machine.configure({PIP: f"[global]\nindex-url = {index}"})
        assert machine.run("install", "latest").out.startswith(build)


@pytest.mark.parametrize(
    "url", ["https://me:a/b@c@host/x", "https://token@host/x", "https://host/x?signature=abc", "https://me:a?b@host/x"]
)
def test_a_url_is_shown_without_its_secrets(url):
    assert without_credentials(f"failed (`{url}`) twice") == "failed (`https://host/x`) twice"
