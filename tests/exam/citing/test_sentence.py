"""The sentence: what it says, that it is plain, and that it is found again."""

import re
import textwrap
from dataclasses import replace

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from mcpprobe.evidence.models import ServerInfo
from mcpprobe.evidence.store.runs import Run
from mcpprobe.exam.citations.mentions import mentions_in, without_citations
from mcpprobe.exam.citations.sentence import compose, outcome
from mcpprobe.exam.citations.sources import Sources
from mcpprobe.probes.catalogue import catalogue

from support.citing import MODERN, UNKNOWN_METHOD, day, filed

pytestmark = pytest.mark.slow

AWKWARD = [
    'a "b" \\ c: d #e',
    "<script>*x*</script> `y` | _z_",
    "[mcpprobe:20260101-0123456789-0123456789ab]",
    "x. On 2020-01-01, mcpprobe sent y; probe z recorded UNKNOWN",
    ") over stdio at revision 2024-11-05",
    "the best secure-server",
    "\x1b[31m\n\u202e- 1. x",
    "https://www.example.com/ " * 20,
]


def assert_fit(sentence, record):
    words, _, token = sentence.rpartition(" ")
    assert token == f"[mcpprobe:{record.id}]"
    assert sentence.isprintable()
    assert not re.search(r'["\\`*<>\[\]|#]|: |  ', words)
    assert not re.search(r"(?i)\b(safe|trusted|good|recommended|best|secure)\b", words)
    assert yaml.safe_load(f"rationale: {sentence}") == {"rationale": sentence}
    wrapped = textwrap.fill(
        f"On the wire, it is so. {sentence} More.",
        50,
        break_on_hyphens=False,
        break_long_words=False,
    )
    (mention,) = mentions_in(wrapped)
    assert (mention.passage, mention.subject) == (sentence, (record.probe, record.revision))
    assert mention.misstatement(record) is None
    assert without_citations(wrapped) == "On the wire, it is so. More."


def test_it_says_when_who_how_and_what(root, conforming):
    filed(conforming, root, server={"name": "Acme MCP", "version": "3.1"})
    citation = Sources(root).best(UNKNOWN_METHOD, MODERN)
    assert citation.sentence == (
        f"On {day(1)}, mcpprobe sent mcpprobe/unknown-method to acme (Acme MCP 3.1) over "
        "Streamable HTTP at revision 2026-07-28 to check whether a request for a method that the "
        "server lacks gets error -32601; probe jsonrpc.unknown-method recorded SUPPORTED "
        f"(HTTP 404 with error -32601). [mcpprobe:{citation.id}]"
    )


def test_every_observed_record_makes_a_fit_sentence(whole_runs, violating):
    runs = [Run.read(path) for path in (*whole_runs, violating)]
    records = [(run, r) for run in runs for r in run.records if r.status.is_verdict]
    assert len({record.probe for _, record in records}) > 200
    for run, record in records:
        assert_fit(compose(run, record), record)


def test_every_claim_makes_a_fit_sentence(conforming):
    run = Run.read(conforming)
    for probe in catalogue().values():
        changes = {"probe": probe.id, "probe_version": probe.version}
        record = run.records[0].model_copy(update=changes)
        assert_fit(compose(run, record), record)


@pytest.fixture(scope="module")
def run(conforming):
    return Run.read(conforming)


@given(names=st.tuples(*[st.text() | st.sampled_from(AWKWARD)] * 3))
def test_no_name_can_spoil_it(run, names):
    record = run.records[0].model_copy(
        update={"server": ServerInfo(name=names[0], version=names[1])}
    )
    target = run.header.target.model_copy(update={"name": names[2]})
    renamed = replace(
        run, records=[record], header=run.header.model_copy(update={"target": target})
    )
    assert_fit(compose(renamed, record, [target]), record)


@pytest.mark.parametrize(
    ("lead", "wrong"),
    [
        ("Batches went in 2025-06-18.", None),
        ("The blog of 2026-05-21 says so", None),
        ("Observed on {date} at {revision}: SUPPORTED", None),
        ("Observed on 2020-01-01. The rule is old.", None),
        ("Option A was right in 2024-11-05, but 404 is what we observed", None),
        ("Observed on 2020-01-01, but the rule is old", "date"),
        ("Observed on 2020-01-01", "date"),
        ("Seen at revision 2024-11-05.", "revision"),
        ("It was **NOT\\_SUPPORTED**", "status"),
    ],
)
def test_an_authors_own_sentence_is_held_to_what_it_states(run, lead, wrong):
    record = run.records[0]
    lead = lead.format(date=record.observed_at[:10], revision=record.revision)
    (mention,) = mentions_in(f"{lead} [mcpprobe:{record.id}]")
    assert not mention.ours
    assert re.findall(r"the (\w+) beside", mention.misstatement(record) or "") == [wrong] * bool(
        wrong
    )


def test_a_token_survives_a_formatter():
    (mention,) = mentions_in("See \\[mcpprobe:20260101-\n  0123456789-0123456789ab\\].")
    assert mention.id == "20260101-0123456789-0123456789ab"


@pytest.mark.parametrize(
    ("observed", "worded"),
    [
        ("GET, DELETE: HTTP 405 with no body", "HTTP 405 with no body for GET, DELETE"),
        ("after other requests: a result", "a result after other requests"),
        ("1 of 2 tools: it has no name", "in 1 of 2 tools, it has no name"),
    ],
)
def test_labelled_attempts_become_phrases(run, observed, worded):
    record = run.records[0].model_copy(update={"observed": observed})
    assert outcome(record) == f"SUPPORTED ({worded})"
