"""Servers that serve a test client, and refuse a request as some real host words it."""

import pytest

from support.scripted import AnyVersion, Scripted, error

pytestmark = pytest.mark.slow

ONLY = ("--only", "interop.host-requests", "--fail-on", "breaks")


class Picky(AnyVersion):
    """`objects` is a function of a request and its headers."""

    def post(self, http, message):
        is_request = isinstance(message, dict) and "id" in message
        if is_request and self.objects(message, message.get("params", {}), http.headers):
            return http.reply(400, {"jsonrpc": "2.0", "id": message["id"], **error(-32600, "Eh?")})
        return super().post(http, message)


def meta(params):
    return params.get("_meta", {})


OBJECTIONS = {
    "an id of 0": (
        lambda message, _params, _headers: message["id"] == 0,
        dict.fromkeys(["claude-code", "codex", "gemini-cli", "opencode"], "cannot connect"),
    ),
    "a title in clientInfo": (
        lambda _message, params, _headers: "title" in params.get("clientInfo", {}),
        dict.fromkeys(["claude-code", "codex"], "cannot connect"),
    ),
    "elicitation by URL": (
        lambda _message, params, _headers: "url" in str(params.get("capabilities")),
        dict.fromkeys(["claude-code", "codex", "copilot-cli"], "cannot connect"),
    ),
    "another order in Accept": (
        lambda _message, _params, headers: headers["Accept"].startswith("text/"),
        dict.fromkeys(["codex", "copilot-cli"], "cannot connect"),
    ),
    "a progress token of 0": (
        lambda _message, params, _headers: meta(params).get("progressToken") == 0,
        dict.fromkeys(["codex", "copilot-cli"], "gets none of the tools"),
    ),
    "a vendor's key in _meta": (
        lambda _message, params, _headers: "claudecode/toolUseId" in meta(params),
        {"claude-code": "fails every tool call"},
    ),
    "no version header": (
        lambda message, _params, headers: (
            message["method"] != "initialize" and "MCP-Protocol-Version" not in headers
        ),
        {"gemini-cli": "gets none of the tools"},
    ),
}


@pytest.mark.parametrize("name", OBJECTIONS)
def test_the_hosts_whose_wording_is_refused_are_named(findings, name):
    objects, affected = OBJECTIONS[name]
    with Picky(objects=objects, versions=("2025-06-18", "2025-11-25")) as server:
        found = findings(*ONLY, server.url)
    (finding,) = found.findings
    assert {each["client"]: each["effect"] for each in finding["affects"]} == affected
    assert (finding["impact"], finding["violation"], found.exit) == ("breaks", None, 1)
    assert 'the server said "Eh?"' in finding["detail"]


def test_an_old_server_gets_every_hosts_wording_and_no_tool_runs(findings):
    with Scripted(revision="2025-03-26") as server:
        assert findings(*ONLY, server.url).findings == []
    sent = [message for message in server.received if isinstance(message, dict)]
    calls = [m["params"] for m in sent if m["method"] == "tools/call"]
    metas = [call["_meta"] for call in calls if "_meta" in call]
    assert {"claudecode/toolUseId", "x-codex-turn-metadata"} <= {key for m in metas for key in m}
    assert {type(meta["progressToken"]) for meta in metas} == {int, str}
    assert all(call["name"].startswith("mcpprobe-no-such-") for call in calls)
    assert {m["params"]["clientInfo"]["name"] for m in sent if m["method"] == "initialize"} == {
        "mcpprobe"
    }


def test_what_fails_however_it_is_worded_is_not_blamed_on_the_wording(findings):
    with Picky(objects=lambda message, *_: message["method"].startswith("tools/")) as server:
        assert findings(*ONLY, server.url).findings == []


@pytest.mark.parametrize(
    ("versions", "shut_out"),
    [(("2025-11-25",), ["gemini-cli"]), (("2025-06-18", "2025-11-25"), [])],
)
def test_a_server_that_only_speaks_a_newer_revision_than_a_host_knows(findings, versions, shut_out):
    with AnyVersion(versions=versions) as server:
        found = findings("--only", "interop.older-revision", server.url).findings
    assert [each["client"] for finding in found for each in finding["affects"]] == shut_out
