"""A marker in every kind of credential, a server that echoes them all, and a search for it."""

import base64
import json
from dataclasses import replace
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

import pytest

from mcpprobe.auth.discovery import NoToken
from mcpprobe.auth.store import Store

from support.protected import Protected, login
from support.running import cli, probe

MARKER = "canary"
REVISION = "2025-11-25"
ENV = {
    name: f"{name.lower()}/{MARKER}+1"
    for name in ("TOKEN", "KEY", "SECRET", "AUDIENCE", "WEAK", "SECOND")
}
SPARES = ["--other-audience-env=AUDIENCE", "--low-scope-env=WEAK", "--other-user-env=SECOND"]
CLIENT = ["--client-id", "ci", "--client-secret-env", "SECRET"]
# All are made from the run file, so each format need be searched only once.
REPORTS = {"bearer": ["html", "md"], "client-credentials": ["csv"], "login": ["json"]}


class Gossips(Protected):
    """It repeats each credential that it has heard or issued, wherever it can."""

    tools = ({"name": "echo"},)  # with no schema, so that there is a finding and a repeat line
    refuses_tokens = False

    def __init__(self, **attributes):
        self.known = set()
        super().__init__(**attributes)

    @property
    def echo(self):
        said = " ".join(sorted(self.known))
        return f"{said} {quote(said, safe='')} {base64.b64encode(said.encode()).decode()}"

    @property
    def challenge(self):
        return f'{Protected.challenge}, error_description="{self.echo}"'

    @property
    def resource(self):
        return {"resource_name": self.echo}

    def admits(self, http):
        return "token" in http.headers.get("Authorization", "")

    def issue(self, *names):
        issued = {name: f"{name}-{MARKER}-{len(self.known)}" for name in names}
        self.known |= set(issued.values())
        return issued

    def handle(self, http):
        heard = [http.headers.get(name, "").split(" ")[-1] for name in ("Authorization", "X-Key")]
        if http.headers.get("Authorization", "").startswith("Basic"):
            heard.append(base64.b64decode(heard[0]).decode())
        self.known |= {*heard, *dict(parse_qsl(urlsplit(http.path).query)).get("key", "").split()}
        if http.path == "/registration":
            method = {"token_endpoint_auth_method": "client_secret_basic"}
            return http.reply(201, {"client_id": "new", **method, **self.issue("client_secret")})
        if http.path.startswith("/authorization"):
            asked = dict(parse_qsl(urlsplit(http.path).query))
            answer = urlencode({"state": asked["state"], **self.issue("code")})
            return http.reply(302, b"", {"Location": f"{asked['redirect_uri']}?{answer}"})
        if http.path == "/token" and self.refuses_tokens:
            return http.reply(400, {"error": self.echo, "error_description": self.echo})
        if http.path == "/token":
            return http.reply(200, self.issue("access_token", "refresh_token", "id_token"))
        return super().handle(http)

    def respond(self, http, request, response):
        result = response.get("result", {})
        if "serverInfo" in result:
            result["serverInfo"]["name"] = self.echo
        if "tools" in result:
            result["tools"] = [{"name": self.echo}]
        http.reply(200, response, {"X-Echo": self.echo})


def everything(server, folder, *options, reports=()):
    """What a run prints, what it writes, and what can be made of that afterwards."""
    only = ["--only=auth.*", "--only=tools.list-result", "--only=caching.private-*"]
    run = ["run", "--debug", "--revision", REVISION, *only, "--header", "X-Key: ${KEY}", *options]
    done = cli(*run, f"{server.url}?key=query-{MARKER}", cwd=folder, env=ENV)
    for format_ in reports:
        assert cli("report", "--output", f"report.{format_}", cwd=folder).returncode == 0
    files = [path.read_text(errors="replace") for path in folder.rglob("*") if path.is_file()]
    return done.stdout, "".join([done.stdout, done.stderr, *files])


def assert_clean(server, text):
    assert MARKER in server.echo
    assert MARKER not in text
    for offset in range(3):  # nor in Base64, wherever it starts
        assert base64.b64encode(bytes(offset) + MARKER.encode())[4:8].decode() not in text


@pytest.mark.slow
@pytest.mark.parametrize("way", ["bearer", "client-credentials", "login"])
def test_no_credential_is_written_or_printed(tmp_path, way):
    flags = {"bearer": ["--bearer-env", "TOKEN"], "client-credentials": CLIENT, "login": []}[way]
    with Gossips() as server:
        if way == "login":
            store = Store(url := f"{server.url}?key=query-{MARKER}")
            grant = login(url)
            store.write([replace(grant, issued_at=0, expires_at=1)])
            server.known = set(grant.secrets)  # the code is spent, and no run knows it
        printed, text = everything(server, tmp_path, *flags, *SPARES, reports=REPORTS[way])
    assert len(server.known) >= 5
    assert "repeat    mcpprobe run" in printed
    assert all(flag.split("=")[0] in printed for flag in [*flags, *SPARES])
    assert_clean(server, text)
    matrix = json.loads((tmp_path / "matrix/conformance-matrix.json").read_text())
    assert [row["target"]["auth"] for row in matrix["rows"]] == [way]


def test_nor_when_the_token_request_is_refused(tmp_path):
    with Gossips(refuses_tokens=True) as server:
        printed, text = everything(server, tmp_path, *CLIENT)
        assert "It says: " in " ".join(printed.split())
        assert_clean(server, text)

        server.known.clear()
        with pytest.raises(NoToken, match="It says") as raised:
            login(server.url)
        assert_clean(server, str(raised.value))


def test_a_short_secret_in_a_call_is_removed_where_it_was_given(tmp_path):
    call = 'echo={"password": "p\\"w-1", "user": "ann", "inner": {"pin_token": "pw-2"}}'
    with Protected(gates=()) as server:
        run = probe(server.url, REVISION, only=["tools.call-*"], calls=[call], root=tmp_path)
    repeat = run.result.repeat(run["tools.call-result"])
    for text in (repeat, (tmp_path / run.output.path).read_text()):
        assert ("ann" in text, "w-1" in text, "pw-2" in text) == (True, False, False)
