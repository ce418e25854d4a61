"""Input requests and tasks, on the fixtures and on servers that are strangers."""

import httpx
import pytest

from mcpprobe.probes.catalogue import catalogue, matching

from support.running import MCPPROBE, probe
from support.sdks import listening

pytestmark = pytest.mark.slow

MODERN = "2026-07-28"
META = "io.modelcontextprotocol/"
FORMS = {"elicitation": {}}
TASKS = {"extensions": {META + "tasks": {}}}
ACCEPTED = {"confirm": {"action": "accept", "content": {"answer": "yes"}}}


@pytest.fixture(scope="module")
def url():
    with listening([*MCPPROBE, "serve", "fixture:modern-tasks"]) as url:
        yield url


def confirm(url, capabilities, **params):
    """Without mcpprobe's own client, so that the fixture is shown on its own."""
    meta = {META + "protocolVersion": MODERN, META + "clientCapabilities": capabilities}
    params = {"name": "confirm", "_meta": meta, **params}
    headers = {"MCP-Protocol-Version": MODERN, "Mcp-Method": "tools/call", "Mcp-Name": "confirm"}
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    return httpx.post(url, json=body, headers=headers)


def test_the_tool_is_refused_to_a_request_that_does_not_declare_elicitation(url):
    reply = confirm(url, TASKS)
    assert (reply.status_code, reply.json()["error"]["code"]) == (400, -32021)
    assert reply.json()["error"]["data"] == {"requiredCapabilities": FORMS}


def test_it_asks_for_input_with_a_state_that_no_change_survives(url):
    asked = confirm(url, FORMS).json()["result"]
    assert asked["resultType"] == "input_required"
    state = asked["requestState"]
    for at in range(0, len(state), 7):
        altered = state[:at] + ("x" if state[at] != "x" else "y") + state[at + 1 :]
        reply = confirm(url, FORMS, requestState=altered, inputResponses=ACCEPTED)
        assert reply.json()["error"]["code"] == -32602
    done = confirm(url, FORMS, requestState=state, inputResponses=ACCEPTED).json()["result"]
    assert done["content"] == [{"type": "text", "text": "answered yes"}]


def test_only_the_request_that_declares_the_extension_gets_a_task(url):
    retry = {"requestState": confirm(url, FORMS | TASKS).json()["result"]["requestState"]}
    kinds = [
        confirm(url, declared, inputResponses=ACCEPTED, **retry).json()["result"]["resultType"]
        for declared in (FORMS, FORMS | TASKS, FORMS)
    ]
    assert kinds == ["complete", "task", "complete"]


def test_a_call_unlocks_the_rows_that_its_tool_leads_to(url):
    rows = [*matching("mrtr.*"), "meta.missing-capability-error", "elicitation.decline-handled"]
    rows += [f"tasks.ext.{row}" for row in ("create-result", "get-result", "only-when-declared")]
    rows.remove("mrtr.supported-methods-only")
    rows.remove("mrtr.state-user-binding")  # it takes a second user
    assert {probe(url, MODERN, only=rows)[row].status for row in rows[:3]} == {"NOT_TESTED"}

    probed = probe(url, MODERN, calls=["confirm={}"], vary_arguments=True)
    assert {row: probed[row].status for row in rows} == dict.fromkeys(rows, "SUPPORTED")
    assert probed.violations() == set()
    assert probed["resources.file-path-confined"].status == "NOT_TESTED"


def test_a_call_unlocks_the_rows_of_the_older_design():
    with listening([*MCPPROBE, "serve", "fixture:legacy-tasks"]) as url:
        probed = probe(url, "2025-11-25", calls=['add={"a": 1, "b": 2}', "confirm={}", "report={}"])
    rows = [row for row in matching("tasks.legacy.*") if catalogue()[row].needs == "call"]
    rows.remove("tasks.legacy.forbidden-tool-32601")  # each of these tools runs as a task
    assert {row: probed[row].status for row in rows} == dict.fromkeys(rows, "SUPPORTED")
    assert probed.violations() == set()


def test_accepting_an_altered_state_is_no_violation_for_a_stranger():
    with listening([*MCPPROBE, "serve", "fixture:modern+mrtr.state-integrity"]) as url:
        record = probe(url, MODERN, calls=["confirm={}"], only=["mrtr.*"], vary_arguments=True)[
            "mrtr.state-integrity"
        ]
    assert (record.status, record.violation) == ("UNKNOWN", None)


@pytest.mark.parametrize(
    ("fixture", "spoken", "other"),
    [("legacy-tasks", "2025-11-25", MODERN), ("modern-tasks", MODERN, "2025-11-25")],
)
def test_an_extensions_results_never_come_from_another_revision(fixture, spoken, other):
    probed = probe(f"fixture:{fixture}", spoken, other, only=["tasks.*"])
    assert probed["tasks.get-method", spoken].status == "SUPPORTED"
    elsewhere = [r for r in probed.records if r.scope == "extension" and r.revision == other]
    assert {record.status for record in elsewhere} == {"NOT_TESTED"}
