"""Every rule for clients passes a conforming client and catches its own fault."""

import re
from functools import cache
from pathlib import Path

import pytest

from mcpprobe.probes.catalogue import client_probes
from mcpprobe.runner.scenarios import SCENARIOS, DroppedStream
from mcpprobe.spec.revisions import PROTOCOL
from mcpprobe.spec.terms import Level, Status

from support.clients import judge, sample

# client.stdin-only-messages needs a host on stdio, and is caught in the tap's tests.
RULES = [rule for rule in client_probes().values() if "http" in rule.transports]

# Faults that show in another revision than the rule's newest, or in both eras.
CASES = [(rule, rule.revisions[-1]) for rule in RULES] + [
    (client_probes()[f"client.{name}"], "2025-11-25")
    for name in ("version-header", "elicitation-result", "roots-result", "both-reply-types")
]
CASES = [
    (rule, "2025-11-25" if rule.id == "client.oauth-token-every-request" else revision)
    for rule, revision in CASES
]


@pytest.fixture(autouse=True)
def short_retry(monkeypatch):
    monkeypatch.setattr(DroppedStream, "retry_ms", 20)


@cache
def conforming(revision):
    return judge(sample(), revision)


@pytest.mark.slow
@pytest.mark.parametrize("revision", PROTOCOL)
def test_a_conforming_client_is_accused_of_nothing(revision):
    judged = conforming(revision)
    assert {r.status for r in judged.records} <= {Status.SUPPORTED, Status.NOT_TESTED}
    assert [r.probe for r in judged.records] == [r.id for r in RULES if revision in r.revisions]
    assert judged.exit == 0


@pytest.mark.slow
@pytest.mark.parametrize(("rule", "revision"), CASES, ids=lambda case: getattr(case, "id", case))
def test_a_rule_passes_a_conforming_client_and_catches_its_fault(rule, revision, monkeypatch):
    assert conforming(revision)[rule.id].status is Status.SUPPORTED

    if rule.id == "client.resume-retry-wait":  # longer than any pause of a loaded machine
        monkeypatch.setattr(DroppedStream, "retry_ms", 600_000)
    fault = rule.id.removeprefix("client.")
    faulty = judge(sample(fault), revision, scenarios=[rule.scenario or "plain"])
    record = faulty[rule.id]
    if rule.level is Level.MAY:
        assert (record.status, record.violation) == (Status.NOT_SUPPORTED, None)
    else:
        assert record.violation == rule.level
    assert faulty.violations() - {rule.id} == set()
    assert faulty.exit == (rule.level is Level.MUST or rule.id == "client.revision-supported")


@pytest.mark.parametrize(
    ("fault", "observed"),
    [
        ("404-exits", "it exited without starting a new session"),
        ("404-loops", "it went on using the id of the ended session"),
        ("404-keeps-the-id", "it went on using the id of the ended session"),
    ],
)
def test_every_wrong_reaction_to_an_ended_session_is_caught(fault, observed):
    judged = judge(sample(fault), "2025-11-25", scenarios=["expired-session"])
    assert (judged.violations(), judged.exit) == ({"client.session-404-reinitialize"}, 1)
    assert judged["client.session-404-reinitialize"].observed.endswith(observed)


def test_a_client_that_names_another_version_is_not_shown_to_speak_this_one():
    judged = judge(sample("version-header-negotiated"), "2024-11-05", scenarios=["plain"])
    assert judged["client.revision-supported"].status is Status.PARTIALLY_SUPPORTED


def test_every_scenario_serves_a_rule_and_is_in_the_manual():
    assert {rule.scenario or "plain" for rule in RULES} == set(SCENARIOS)
    page = (Path(__file__).parents[2] / "docs/clients.md").read_text(encoding="utf-8")
    assert set(SCENARIOS) <= set(re.findall(r"^\| `([a-z-]+)` \|", page, re.MULTILINE))
