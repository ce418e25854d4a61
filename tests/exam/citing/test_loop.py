"""Cite, check, change the evidence, check, refresh."""

import shutil

import pytest

from mcpprobe.evidence.root import Root
from mcpprobe.exam.banks import read_bank
from mcpprobe.exam.citations.mentions import mentions_in, without_citations
from mcpprobe.exam.citations.sources import Sources

from support.citing import (
    LEGACY,
    MODERN,
    UNKNOWN_METHOD,
    check,
    cite,
    codes,
    day,
    edit,
    filed,
    refresh,
)
from support.running import SHARED, needs_shared

BANKS = SHARED / "banks"
SHARED_BANKS = sorted(p for p in BANKS.glob("*/*") if p.parent.name != "licences")
PRACTICE_PAIRS = [
    ("F-S1", "http.protocol-version-absent-default", LEGACY),
    ("F-S1", "headers.protocol-version-missing", MODERN),
    ("F-S2", "stdio.stdout-only-messages", LEGACY),
    ("F-S2", "stdio.stderr-logging", LEGACY),
    ("A-S1", "session.terminated-404", LEGACY),
    ("A-S1", "session.id-assigned", LEGACY),
    ("A-S2", "stateless.no-prior-context", MODERN),
    ("A-S2", "discover.implemented", MODERN),
]
PAIRS = {
    "markdown/practice-exam.md": PRACTICE_PAIRS,
    "markdown/practice-exam-pasted.txt": PRACTICE_PAIRS,
    "yaml/questions.yaml": [
        ("q-session-id-mechanics", "session.terminated-404", LEGACY),
        ("q-session-id-mechanics", "session.id-assigned", LEGACY),
        ("q-rc-stateless-core", "stateless.no-prior-context", MODERN),
        ("q-rc-stateless-core", "discover.implemented", MODERN),
        ("q-json-encoding", "jsonrpc.utf8", LEGACY),
    ],
    "lesson-json/33-*.json": [
        ("1", "tools.unknown-tool-error", MODERN),
        ("1", "tools.invalid-arguments-is-error", MODERN),
        ("2", "version.unsupported-error", MODERN),
        ("2", "version.unsupported-error-data", MODERN),
        ("3", "meta.missing-capability-error", MODERN),
        ("5", "tasks.ext.only-when-declared", MODERN),
    ],
}


def only(path, root, **options):
    (item,) = check(path, root, **options).questions
    return item.verdict, [code for code in codes(item) if code != "revision-unstated"]


@pytest.fixture
def cited(root, conforming, bank):
    filed(conforming, root, days_ago=10)
    return cite(bank, "1", UNKNOWN_METHOD, MODERN, root)


def test_age(root, conforming, bank, cited):
    assert only(bank, root, max_age=10) == ("CORROBORATED", [])
    assert only(bank, root, max_age=9) == ("STALE", ["too-old"])
    assert [check(bank, root, max_age=9).fails(strict) for strict in (False, True)] == [False, True]
    filed(conforming, root)
    assert refresh(bank, root) == ["moved"]
    assert only(bank, root, max_age=9) == ("CORROBORATED", [])


def test_an_outage_changes_nothing(root, conforming, bank, cited):
    before = bank.read_bytes()
    filed(conforming, root, status="UNKNOWN")
    assert only(bank, root) == ("CORROBORATED", [])
    assert (refresh(bank, root), bank.read_bytes()) == (["current"], before)


def test_a_change_waits_for_the_author(root, violating, bank, cited):
    before = bank.read_bytes()
    filed(violating, root)
    assert only(bank, root) == ("CONTRADICTED", ["observation-changed"])
    assert (refresh(bank, root), bank.read_bytes()) == (["changed"], before)
    assert refresh(bank, root, accept=True) == ["moved"]
    assert only(bank, root) == ("CITED", ["cites-violation"])


def test_another_code_is_a_change_though_it_conforms(root, conforming, bank, cited):
    filed(conforming, root, facts={"http_status": 404, "error_code": -32000})
    assert only(bank, root) == ("CONTRADICTED", ["observation-changed"])


def test_another_targets_violation_changes_nothing(root, violating, bank, cited):
    filed(violating, root, "other")
    assert only(bank, root) == ("CORROBORATED", [])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (f"On {day(10)}", f"On {day(1)}"),
        (f"revision {MODERN}", f"revision {LEGACY}"),
        ("recorded SUPPORTED", "recorded NOT_SUPPORTED"),
    ],
)
def test_a_misstated_citation_is_broken_until_it_is_cited_again(root, bank, cited, old, new):
    before = bank.read_bytes()
    edit(bank, old, new)
    assert only(bank, root) == ("BROKEN", ["citation-misstated"])
    assert refresh(bank, root) == ["broken"]
    cite(bank, "1", UNKNOWN_METHOD, MODERN, root)
    assert bank.read_bytes() == before


@pytest.mark.parametrize(
    ("old", "new"), [("(HTTP 404", "(HTTP 400"), ("method to ", "method to go-")]
)
def test_an_altered_observation_is_a_finding(root, bank, cited, old, new):
    edit(bank, old, new)
    assert only(bank, root)[1] == ["citation-edited"]


@pytest.mark.parametrize(
    ("harm", "code"),
    [
        (lambda root, run: run.unlink(), "record-missing"),
        (lambda root, run: shutil.rmtree(root.path), "record-missing"),
        (lambda root, run: edit(run, '"status":404', '"status":400'), "record-damaged"),
        (lambda root, run: run.write_bytes(run.read_bytes()[:-200]), "record-damaged"),
        (lambda root, run: root.matrix.unlink(), "record-damaged"),
        (lambda root, run: edit(root.matrix, ':"SUPPORTED"', ':"UNKNOWN"'), "record-damaged"),
    ],
)
def test_harmed_evidence_breaks_the_question(root, bank, cited, harm, code):
    harm(root, cited.run.path)
    assert only(bank, root) == ("BROKEN", [code])
    assert refresh(bank, root) == ["broken"]


@pytest.mark.parametrize("new", ["0" * 12, "x", ""])
def test_a_mangled_token_is_broken_and_is_replaced(root, bank, cited, new):
    before = bank.read_bytes()
    edit(bank, cited.id[-12:], new)
    assert only(bank, root) == ("BROKEN", ["record-missing"])
    cite(bank, "1", UNKNOWN_METHOD, MODERN, root)
    assert bank.read_bytes() == before


def test_only_the_same_probe_and_revision_is_replaced(root, conforming, bank, cited):
    others = [
        cite(bank, "1", UNKNOWN_METHOD, LEGACY, root),
        cite(bank, "1", "jsonrpc.utf8", MODERN, root),
    ]
    filed(conforming, root)
    again = cite(bank, "1", UNKNOWN_METHOD, MODERN, root)
    sentences = " ".join(citation.sentence for citation in (again, *others))
    assert read_bank(bank).questions[0].rationale == f"See the specification. {sentences}"


def test_an_authors_own_sentence_is_closed_when_its_token_goes(root, bank, cited):
    edit(bank, cited.sentence, f"We saw it [mcpprobe:{cited.id}]")
    cite(bank, "1", UNKNOWN_METHOD, MODERN, root)
    assert read_bank(bank).questions[0].rationale.endswith(f" We saw it. {cited.sentence}")


def test_an_authors_own_sentence_keeps_its_words(root, conforming, bank, cited):
    edit(bank, cited.sentence, f"We saw it on {day(10)} [mcpprobe:{cited.id}].")
    filed(conforming, root)
    newest = Sources(root).best(UNKNOWN_METHOD, MODERN)
    assert refresh(bank, root) == ["moved"]
    assert f"We saw it on {day(1)} [mcpprobe:{newest.id}]." in bank.read_text()
    cite(bank, "1", UNKNOWN_METHOD, MODERN, root)
    rationale = read_bank(bank).questions[0].rationale
    assert rationale.startswith(f"See the specification. We saw it on {day(1)}")
    assert [mention.passage for mention in mentions_in(rationale)] == [newest.sentence]


@pytest.mark.slow
@needs_shared
@pytest.mark.parametrize("source", SHARED_BANKS, ids=lambda path: path.name)
def test_the_loop_on_a_real_bank(tmp_path, root, conforming, violating, source):
    path = tmp_path / source.name
    path.write_bytes(source.read_bytes())
    original = read_bank(path).questions

    def verdicts(**options):
        return {item.verdict for item in check(path, root, **options).questions}

    assert verdicts() == {"UNCITED"}
    filed(conforming, root, days_ago=200)
    for question in original:
        cite(path, question.id, UNKNOWN_METHOD, MODERN, root)
    assert verdicts() == {"STALE"}
    filed(conforming, root, days_ago=5)
    assert refresh(path, root) == ["moved"] * len(original)
    assert verdicts() <= {"CITED", "CORROBORATED", "STALE"}
    assert not any("too-old" in codes(item) for item in check(path, root).questions)
    filed(violating, root)
    assert verdicts() == {"CONTRADICTED"}
    assert refresh(path, root) == ["changed"] * len(original)
    assert refresh(path, root, accept=True) == ["moved"] * len(original)
    assert not check(path, root).fails(strict=False)
    for before, after in zip(original, read_bank(path).questions, strict=True):
        assert (after.stem, after.options, after.keys) == (before.stem, before.options, before.keys)
        assert without_citations(after.rationale) == before.rationale
        assert len(mentions_in(after.rationale)) == 1


@pytest.mark.slow
@needs_shared
@pytest.mark.parametrize("pattern", PAIRS)
def test_the_pairs_of_a_real_bank_hold(tmp_path, whole_root, whole_runs, pattern):
    (source,) = BANKS.glob(pattern)
    path, root = tmp_path / source.name, Root(tmp_path / "root")
    path.write_bytes(source.read_bytes())
    shutil.copytree(whole_root.path, root.path)
    sources = Sources(root)
    for pair in PAIRS[pattern]:
        cite(path, *pair, sources)
    for run, name in zip(whole_runs, ("piped", "old", "new"), strict=True):
        filed(run, root, name)
    assert refresh(path, root) == ["moved"] * len(PAIRS[pattern])
    cited = [item for item in check(path, root).questions if item.records]
    assert {item.id for item in cited} == {pair[0] for pair in PAIRS[pattern]}
    for item in cited:
        assert item.verdict in ("CITED", "CORROBORATED")
        assert not {"unrelated-citation", "key-differs", "rc-unverified"} & set(codes(item))
