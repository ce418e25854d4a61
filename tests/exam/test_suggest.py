"""The ranker: what it suggests, at which revision, and when it keeps silent."""

import runpy
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcpprobe.exam.banks import read_bank
from mcpprobe.exam.matching.rules import bears_on
from mcpprobe.exam.suggest import ranking, suggest
from mcpprobe.exam.suggest.index import Index
from mcpprobe.probes.catalogue import catalogue
from mcpprobe.spec.terms import Scope

from support.running import PROJECT, SHARED, needs_shared

CITATION = (
    "On 2026-12-25, mcpprobe sent tools/list to a server (version 1.0) over Streamable HTTP "
    "at revision 2025-11-25 to check whether a request with the id of an ended session gets HTTP "
    "404; probe session.terminated-404 recorded SUPPORTED (HTTP 404). "
    "[mcpprobe:20261225-7c1e9a40d2-9f2c1ab07e33]"
)


def subjects(*question):
    return [(found.probe, found.revision) for found in suggest(*question)]


def probes(*question):
    return [found.probe for found in suggest(*question)]


@pytest.mark.parametrize(
    ("revision", "expected"),
    [("2025-06-18", "resources.not-found-32002"), ("2026-07-28", "resources.not-found-32602")],
)
def test_the_stems_revision_chooses_between_rules(revision, expected):
    stem = f"In {revision}, what is the error for reading a resource that does not exist?"
    assert subjects(stem)[0] == (expected, revision)


@pytest.mark.parametrize(
    ("stem", "rationale", "revision"),
    [
        ("Which encoding do messages use?", "", "2026-07-28"),
        ("Which encoding do 2025\u201106\u201118 messages use?", "", "2025-06-18"),
        ("Which encoding do messages use?", "See the 2025-03-26 transports page.", "2025-03-26"),
        ("Which encoding do 2025-06-18 messages use?", "As in 2025-11-25.", "2025-06-18"),
        ("Which encoding do messages with an Mcp-Session-Id use?", "", "2025-11-25"),
        ("Which encoding do 2024-11-05 messages use?", "", "2026-07-28"),  # it had no such rule
    ],
)
def test_the_revision_is_the_questions_or_else_the_probes_newest(stem, rationale, revision):
    assert ("jsonrpc.utf8", revision) in subjects(stem, ["UTF-8"], rationale)


def test_twin_probes_take_one_place():
    found = probes("May a server ask for sampling or roots that the client did not declare?")
    assert [probe for probe in found if probe.startswith("lifecycle.negotiated-cap")] == [
        "lifecycle.negotiated-capabilities-must"
    ]


def test_the_side_that_the_stem_asks_about_comes_first():
    stem, key = "May a {} use the same request id twice in one session?", ["No"]
    assert probes(stem.format("server"), key)[0] == "jsonrpc.server-request-id"
    assert probes(stem.format("client"), key)[0] == "client.request-id-unique"


def test_a_citation_in_the_rationale_changes_nothing():
    question = "Which encoding do messages use?", ["UTF-8"]
    before = suggest(*question, "No other is allowed.")
    assert before
    assert suggest(*question, f"No other is allowed. {CITATION}") == before
    assert suggest("Who founded the project?", ["Two engineers"], CITATION) == []


def test_no_host_probe_is_suggested_even_for_its_own_claim():
    hosts = [probe for probe in catalogue().values() if probe.scope is Scope.HOST]
    assert hosts
    for host in hosts:
        assert not [p for p in probes(f"{host.id}: {host.claim}") if p.startswith("host.")]


@pytest.mark.slow
def test_each_probe_is_found_by_its_own_claim():
    lost = [
        probe.id
        for probe in catalogue().values()
        if probe.scope in (Scope.CORE, Scope.EXTENSION)
        and not probe.runs_once
        and (probe.answers.situation if probe.answers else probe.claim)
        not in [
            part
            for p in map(catalogue().get, probes(f"{probe.revisions[-1]}: {probe.claim}"))
            for part in (p.claim, p.answers and p.answers.situation)
        ]
    ]
    assert lost == []


def test_a_new_probe_is_found_without_a_new_table(monkeypatch):
    new = replace(
        catalogue()["jsonrpc.utf8"],
        id="quota.exhausted-429",
        claim="A caller whose quota is exhausted gets HTTP 429 with Retry-After.",
        section="basic/quotas#exhaustion",
        answers=None,
    )
    question = "A client has used up its quota. Which status does it get?", ["429"]
    assert new.id not in probes(*question)
    larger = Index([*catalogue().values(), new])
    monkeypatch.setattr(ranking, "index", lambda: larger)
    assert probes(*question)[0] == new.id


@settings(deadline=None, max_examples=60)
@given(st.text(), st.lists(st.text(), max_size=3), st.text())
def test_any_text_gives_at_most_three_applicable_probes_in_order(noise, keys, rationale):
    found = suggest(f"Which error does an unknown method get? {noise}", keys, rationale)
    assert len({each.probe for each in found}) == len(found) <= 3
    assert all(each.revision in catalogue()[each.probe].revisions for each in found)
    assert [each.score for each in found] == sorted((e.score for e in found), reverse=True)


@pytest.mark.parametrize("stem", ["", "?", "the of and", "何ですか"])
def test_a_stem_with_nothing_to_match_gets_nothing(stem):
    assert suggest(stem) == []


def test_only_the_plainly_unrelated_has_no_bearing():
    question = "A client comes back after its session has expired. What does it see?", ["404"]
    assert bears_on("session.terminated-404", *question)
    assert bears_on("session.delete", *question)
    assert not bears_on("jsonrpc.utf8", *question)
    assert not bears_on("session.terminated-404", "Who governs the protocol?", ["A foundation"])
    assert bears_on("a.probe-of-another-release", *question)


@pytest.mark.slow
def test_the_tuning_questions_get_their_probe_or_silence():
    benchmark = runpy.run_path(str(PROJECT / "benchmarks/suggest.py"))
    tuning = benchmark["trials"](benchmark["SETS"] / "tuning.tsv")
    for observable, share in ((True, 0.8), (False, 0.95)):
        right = [trial.right for trial in tuning if bool(trial.acceptable) is observable]
        assert sum(right) >= share * len(right) > 100


EXAM, YAML = "markdown/practice-exam.md", "yaml/questions.yaml"
CAPSTONE, HOSTS = "lesson-json/33-*", "lesson-json/06-*"


def shared_question(pattern, id):
    (path,) = (SHARED / "banks").glob(pattern)
    question = read_bank(path).question(id)
    return question.stem, [question.options[key] for key in question.keys], question.rationale


@needs_shared
@pytest.mark.parametrize(
    ("bank", "id", "probe", "revision"),
    [
        (EXAM, "F-S1", "http.protocol-version-absent-default", "2025-11-25"),
        (EXAM, "F-S2", "stdio.stdout-only-messages", "2025-11-25"),
        (EXAM, "A-S1", "session.terminated-404", "2025-11-25"),
        (EXAM, "A-S2", "stateless.no-prior-context", "2026-07-28"),
        (YAML, "q-session-id-mechanics", "session.id-assigned", "2025-11-25"),
        (YAML, "q-rc-stateless-core", "stateless.no-prior-context", "2026-07-28"),
        (YAML, "q-json-encoding", "jsonrpc.utf8", "2026-07-28"),
        (CAPSTONE, "1", "tools.unknown-tool-error", "2026-07-28"),
        (CAPSTONE, "2", "version.unsupported-error", "2026-07-28"),
        (CAPSTONE, "3", "meta.missing-capability-error", "2026-07-28"),
        (EXAM, "A-S1", "client.session-404-reinitialize", "2025-11-25"),
        (EXAM, "S-S1", "auth.audience", "2025-11-25"),
        (EXAM, "S-S2", "auth.no-token-passthrough", "2025-11-25"),
        (YAML, "q-rfc8707-purpose", "auth.audience", "2026-07-28"),
        (YAML, "q-token-passthrough", "auth.no-token-passthrough", "2026-07-28"),
        (CAPSTONE, "4", "client.mrtr-new-id", "2026-07-28"),
        (CAPSTONE, "5", "tasks.ext.only-when-declared", "2026-07-28"),
    ],
)
def test_real_questions_get_their_probe(bank, id, probe, revision):
    assert (probe, revision) in subjects(*shared_question(bank, id))


@needs_shared
@pytest.mark.parametrize(
    ("bank", "id"),
    [
        (EXAM, "E-S1"),
        (EXAM, "E-S2"),
        (YAML, "q-tool-poisoning"),
        (YAML, "q-nsa-egress"),
        (YAML, "q-governance-a2a"),
        (HOSTS, "2"),
        (HOSTS, "3"),
    ],
)
def test_real_questions_that_the_wire_cannot_settle_get_none(bank, id):
    assert suggest(*shared_question(bank, id)) == []


@pytest.mark.parametrize(
    ("stem", "key"),
    [
        ("Which HTTP method fetches data?", "GET"),
        ("What does statelessness mean in REST?", "Each request has all that is needed"),
        ("How do you refresh the cached tool list?", "Call `drop_tools_cache()`"),
        ("What is sampling used for?", "Asking the model for a completion"),
    ],
)
def test_the_web_a_library_and_a_definition_get_none(stem, key):
    assert suggest(stem, [key]) == []
