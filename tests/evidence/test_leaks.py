"""Servers that echo all they are given, and a search of everything that mcpprobe then writes."""

import base64
import hashlib
import json
import queue
import subprocess
import sys
from urllib.parse import quote

import pytest
from evidence.stored import problems, snapshot

from mcpprobe.evidence.root import Root

from support.running import cli, probe
from support.scripted import Scripted

# Each secret holds this word, which no escaping but Base64 changes.
CANARY = "canary"
SESSION = f"session-{CANARY}-1"


def written(folder):
    assert problems(Root(folder)) == []
    return "".join(f"{path.name}\n{data.decode()}" for path, data in snapshot(folder).items())


def mark(session):
    return f"[session:{hashlib.sha256(session.encode()).hexdigest()[:8]}]"


class Echoes(Scripted):
    """Its tool has no schema, so that there is a finding, with a subject and a repeat line."""

    def respond(self, http, request, response):
        heard = [
            http.path,
            *(http.headers.get(n, "") for n in ("X-Key", "Cookie", "Authorization")),
        ]
        scheme, _, token = heard[-1].partition(" ")
        heard += [token, base64.b64decode(token).decode() if scheme == "Basic" else ""]
        heard += [heard[2].rpartition("=")[2], SESSION, f"issued-{CANARY}"]
        self.heard = echo = " ".join(heard)
        result = response.get("result", {})
        if "serverInfo" in result:
            result["serverInfo"] = {"name": echo, "version": quote(echo, safe="")}
        if "tools" in result:
            result["tools"] = [{"name": echo, "description": json.dumps(echo)}]
        headers = {"X-Echo": echo, "Mcp-Session-Id": SESSION, f"X-{SESSION}": "1"}
        headers["Set-Cookie"] = f"sid=issued-{CANARY}; HttpOnly"
        http.reply(200, json.dumps(response).replace("/", "\\/").encode(), headers)


@pytest.mark.parametrize(
    ("user", "options"),
    [
        ("", ["--bearer-env", "TOKEN"]),
        ("", ["--header", "Authorization: Bearer ${TOKEN}"]),
        ("", ["--header", f"Authorization: Basic {base64.b64encode(b'a:pw-canary').decode()}"]),
        (f"ann:pass%2F{CANARY}@", []),
    ],
)
def test_no_credential_of_an_http_target_is_written_or_printed(tmp_path, user, options):
    options = [
        *options,
        "--header",
        f'X-Key: "{CANARY}"/+&=',
        "--header",
        f"Cookie: a=1; b=my-{CANARY}",
    ]
    with Echoes() as server:
        url = server.url.replace("//", f"//{user}") + f"/sk-{CANARY}123?key=q%20{CANARY}"
        options += ["--revision", server.revision, "--quick", "--debug", url]
        done = cli("run", *options, cwd=tmp_path, env={"TOKEN": f"token/{CANARY}"})
    assert server.heard.count(CANARY) >= 8
    assert "repeat    mcpprobe run" in done.stdout
    shown = cli("show", url, "tools.list-result", cwd=tmp_path)
    assert f"Mcp-Session-Id: {mark(SESSION)}" in shown.stdout
    assert "Authorization: [redacted]" in shown.stdout
    everything = written(tmp_path) + done.stdout + done.stderr + shown.stdout
    assert CANARY not in everything
    assert server.heard.split("Basic ")[-1].split()[0] not in everything


@pytest.mark.parametrize("status", [302, 401, 500])
def test_no_credential_is_in_the_account_of_a_failure(tmp_path, status):
    def refuse(http):
        location = f"{server.origin}/login?next={quote(http.path)}&state=new-{CANARY}"
        challenge = f'Bearer error_description="{http.headers["X-Key"]}"'
        body = f"<p>{http.path} {http.headers['X-Key']}</p>".encode() + b"\xff"
        http.reply(status, body, {"Location": location, "WWW-Authenticate": challenge}, "text/html")

    with Scripted(handle=refuse) as server:
        url, headers = f"{server.url}?k=query-{CANARY}", [f"X-Key: key-{CANARY}"]
        run = probe(url, server.revision, root=tmp_path, quick=True, headers=headers)
    assert run.output.trouble
    assert CANARY not in written(tmp_path) + run.output.model_dump_json()
    shown = cli("show", run.records[0].id, "--format", "json", cwd=tmp_path)
    body = json.loads(shown.stdout)["exchanges"][0]["reply"].get("parts", [{"base64": ""}])[0]
    assert CANARY.encode() not in base64.b64decode(body["base64"])


@pytest.mark.parametrize("output_format", ["text", "json"])
def test_no_secret_of_a_process_is_written_or_printed(tmp_path, output_format):
    home, root = tmp_path / f"{CANARY}-home", tmp_path / "root"
    home.mkdir()
    script = home / "server.py"
    script.write_text(
        "import os, sys\n"
        "said = [*sys.argv, *map(os.environ.get, ['PLAIN', 'FILLED', 'MY_API_KEY'])]\n"
        "print(said)\n"
        "sys.exit(' '.join(said))\n"
    )
    options = ["--env", f"PLAIN=plain {CANARY}", "--env", "FILLED=x${OTHER}", "--root", root]
    options += ["--quick", "--revision", "2025-06-18", "--format", output_format]
    command = [sys.executable, script, "--token", f"flag-{CANARY}", f"--db=pg://u:pw-{CANARY}@h"]
    env = {"HOME": str(home), "OTHER": f"other-{CANARY}", "MY_API_KEY": f"inherited-{CANARY}"}
    done = cli("run", *options, "--", *command, cwd=tmp_path, env=env)
    assert done.returncode == 3
    assert "[redacted:home]/server.py --token [redacted]" in done.stdout
    assert CANARY not in written(root) + done.stdout + done.stderr


@pytest.mark.parametrize("endpoint", ["/messages?session_id={}", "/messages/{}"])
def test_the_session_in_an_sse_endpoint_is_kept_as_a_digest(tmp_path, endpoint):
    session = f"7{CANARY}42"

    class OldSse(Scripted):
        revision = "2024-11-05"

        def handle(self, http):
            if http.command == "POST":
                return self.post(http, http.message)
            self.outbox = outbox = queue.Queue()
            outbox.put(f"event: endpoint\ndata: {endpoint.format(session)}\n\n".encode())
            self.streams.append(outbox)
            return http.stream(iter(outbox.get, None))

        def respond(self, http, request, response):
            response.get("result", {})["_meta"] = {"session": session}
            self.outbox.put(f"id: {session}-1\ndata: {json.dumps(response)}\n\n".encode())
            http.reply(202)

    with OldSse(streams=[]) as server:
        run = probe(server.url, server.revision, root=tmp_path, quick=True, transport="sse")
        for stream in server.streams:
            stream.put(None)
    assert run["tools.list-result"].status == "SUPPORTED"
    assert endpoint.format(mark(session)) in written(tmp_path)
    assert CANARY not in written(tmp_path)


@pytest.mark.parametrize("keep_content", [False, True])
def test_content_is_stored_only_with_keep_content(tmp_path, keep_content):
    class Tells(Scripted):
        def answer(self, method, params):
            outcome = super().answer(method, params)
            if "error" in outcome:  # it answers whatever it does not know with a tool's result
                return {"result": {"content": [{"type": "text", "text": CANARY}]}}
            return outcome

    with Tells() as server:
        options = ["--quick", "--revision", server.revision, *["--keep-content"] * keep_content]
        cli("run", *options, server.url, cwd=tmp_path)
    assert (CANARY in written(tmp_path)) == keep_content
    assert (hashlib.sha256(CANARY.encode()).hexdigest() in written(tmp_path)) != keep_content


@pytest.mark.slow
@pytest.mark.parametrize("debug", [[], ["--debug"]])
@pytest.mark.parametrize(
    "broken",
    [
        "mcpprobe.evidence.recorder:RunRecorder.finish",
        "mcpprobe.probes.basic.revision:_by_handshake",
    ],
)
def test_a_bug_of_ours_shows_a_traceback_only_with_debug_and_never_a_secret(
    tmp_path, broken, debug
):
    module, _, method = broken.partition(":")
    home = tmp_path / f"{CANARY}-home"
    program = (
        f"import os, {module}\n"
        "def fail(*_): raise ValueError(os.environ['SAID'])\n"
        f"{module}.{method} = fail\n"
        "from mcpprobe.cli.main import main; main()"
    )
    said = f"SAID=key-{CANARY} {SESSION} {home}/x \x1b[2J"
    with Echoes() as server:
        options = ["--no-record", "--quick", "--revision", server.revision, *debug]
        command = [sys.executable, "-c", program, "run", *options, f"{server.url}?k=key-{CANARY}"]
        done = subprocess.run(
            ["env", said, f"HOME={home}", *command], capture_output=True, text=True
        )
    assert done.returncode == 3
    assert ("Traceback" in done.stderr) == bool(debug)
    assert (f"ValueError: [redacted] {mark(SESSION)} ~/x \\x1b" in done.stderr) == bool(debug)
    assert CANARY not in done.stdout + done.stderr
