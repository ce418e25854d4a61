"""Drafted questions rest on real exchanges, read back as banks and pass `exam check`."""

import json
import re
import shutil
from collections import Counter

import pytest

from mcpprobe.errors import UsageError
from mcpprobe.evidence.models import ExchangeEntry, Part, Reply, Sent
from mcpprobe.evidence.redaction.redactor import without_ratings
from mcpprobe.evidence.root import Root
from mcpprobe.exam import bundled_runs as bundled
from mcpprobe.exam.banks import read_bank
from mcpprobe.exam.citations.sources import Sources
from mcpprobe.exam.drafting.formats import WRITERS
from mcpprobe.exam.drafting.outline import conforms, outlines
from mcpprobe.exam.drafting.questions import codes_in, draft_bank, request_shown
from mcpprobe.probes.catalogue import catalogue
from mcpprobe.spec.names import MODERN_CODES
from mcpprobe.spec.revisions import MODERN, PROTOCOL

from support.running import cli, probe

pytestmark = pytest.mark.slow

NEW = "2026-07-28"
OF_SERVERS = [id_ for id_ in outlines() if not id_.startswith(("auth.", "client."))]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    path = tmp_path_factory.mktemp("evidence")
    for fixture in ("dual", "modern-tasks", "legacy-tasks", "apps"):
        probe(f"fixture:{fixture}", root=path, only=OF_SERVERS)
    probe("fixture:dual", NEW, root=path, transport="stdio", only=["stdio.*"])
    probe("fixture:dual", "2024-11-05", root=path, transport="sse", only=["sse.*"])
    return path


@pytest.fixture
def own_evidence_only(monkeypatch, tmp_path):
    monkeypatch.setattr(bundled, "FOLDER", tmp_path / "none")


def drafts(root, glob="*", revision=NEW):
    return draft_bank(Sources(Root(root)), glob, revision).questions


@pytest.mark.parametrize("id_", outlines())
def test_an_outline_is_fit_to_ask(id_):
    outline = outlines()[id_]
    options = [outline.key, *(distractor.text for distractor in outline.wrong)]
    assert len(set(options)) == len(options) >= 4
    assert without_ratings(repr(outline)) == repr(outline)
    if not set(catalogue()[id_].revisions) <= set(MODERN):
        assert not set(codes_in(" ".join(options))) & set(MODERN_CODES)


def test_the_probe_says_what_is_a_key_and_what_is_no_distractor():
    answers = catalogue()["headers.protocol-version-mismatch"].answers
    assert outlines()["headers.protocol-version-mismatch"].key == "HTTP 400 with error -32020"
    assert conforms("HTTP 400 with error -32022", answers)
    assert not conforms("HTTP 404 with error -32022", answers)
    assert not conforms("Error -32602", answers)


def test_every_outline_is_borne_out_by_the_fixtures(root, own_evidence_only):
    drafted = {d.citation.record.probe for r in PROTOCOL for d in drafts(root, revision=r)}
    assert drafted == set(OF_SERVERS)


def test_authorization_and_clients_are_drafted_from_the_carried_runs(tmp_path):
    found = [d for r in ("2025-11-25", NEW) for d in drafts(tmp_path, revision=r)]
    wanted = set(outlines()) - set(OF_SERVERS)
    assert len(wanted) >= 20
    assert wanted <= {d.citation.record.probe for d in found}
    assert [d.id for d in found if "mcpprobe" in d.stem.lower()] == []
    assert [
        d.id for d in found if d.id.startswith("client.") and "The client sends" in d.stem
    ] == []


@pytest.mark.parametrize("name", ["x.gift", "x.xml", "x.apkg", "x.docx", "x.csv"])
def test_a_suffix_that_a_draft_cannot_have_is_refused(tmp_path, name):
    refused = cli("exam", "draft", "--revision", NEW, "--output", name, cwd=tmp_path)
    assert (refused.returncode, list(tmp_path.iterdir())) == (2, [])
    assert "exam export" in " ".join(refused.stderr.split())


@pytest.mark.parametrize("revision", PROTOCOL)
def test_a_draft_names_its_revision_and_spreads_its_keys(root, own_evidence_only, revision):
    questions = drafts(root, revision=revision)
    assert len(questions) >= 20
    for question in questions:
        assert question.stem.startswith(f"In MCP {revision}")
        assert question.citation.record.status.passed
        assert question.rationale.endswith(f"[mcpprobe:{question.citation.id}]")
    positions = Counter(question.key for question in questions)
    assert max(positions.values()) - min(positions[n] for n in range(4)) <= 1
    assert 0.1 <= sum(question.key_is_longest for question in questions) / len(questions) <= 1 / 3


def test_the_scenario_is_the_recorded_request(root):
    (question,) = drafts(root, "resources.not-found-32602")
    citation = question.citation
    (exchange,) = citation.run.exchanges(citation.record.exchanges).values()
    assert json.loads(exchange.request.body.text)["method"] in question.stem
    assert '"uri": "' in question.stem
    assert "mcpprobe" not in question.stem
    assert question.options[question.key] == "Error -32602"
    assert "Error -32002" in question.options


@pytest.mark.parametrize("format", WRITERS)
def test_each_format_reads_back(root, tmp_path, format):
    questions = drafts(root)
    (tmp_path / "bank").write_text(WRITERS[format](questions, NEW), "utf-8")
    bank = read_bank(tmp_path / "bank")
    assert bank.format == format
    assert [(q.id, q.stem, q.options, q.keys, q.rationale) for q in bank.questions] == [
        (d.id, d.stem, d.options, (d.key,), d.rationale) for d in questions
    ]


def test_a_faulty_server_gives_a_distractor_and_never_a_key(tmp_path, own_evidence_only):
    id_ = "jsonrpc.unknown-method"
    fault = probe(f"fixture:dual+{id_}", "2025-11-25", root=tmp_path, only=[id_])[id_]
    with pytest.raises(UsageError, match="Record one with: mcpprobe run fixture:dual"):
        drafts(tmp_path, id_, "2025-11-25")
    probe("fixture:dual", "2025-11-25", root=tmp_path, only=[id_])
    (question,) = drafts(tmp_path, id_, "2025-11-25")
    assert question.options[question.key] == "Error -32601"
    assert f"Error {fault.facts['error_code']}" in question.options
    assert "A probed server" in question.rationale


def test_a_servers_names_cannot_pass_for_markup():
    name = "`<b> (correct) ✅ [mcpprobe:1] [RC] best\x1b"
    body = Part(text=json.dumps({"params": {"name": name}}))
    exchange = ExchangeEntry(
        started_at="2026-12-25T00:00:00.000Z", connection=1, request=Sent(body=body), reply=Reply()
    )
    shown = request_shown(outlines()["prompts.get-result"], exchange)
    assert re.fullmatch(r"The client sends `[ -~]+`\.", shown)
    assert not re.search(r"`.*`.*`|[<(\[]|best", shown)


@pytest.mark.parametrize(
    ("glob", "revision", "message"),
    [
        ("*", "2030-01-01", "not a tracked revision"),
        ("*", "2025-12-11", "applies to 2025-12-11"),
        ("tool.*", NEW, "No probe matches"),
        ("session.*", NEW, "Choose from 2025-03-26, 2025-06-18, 2025-11-25"),
        ("host.*", NEW, "three plainly wrong, plausible distractors"),
    ],
)
def test_nothing_to_draft_is_explained(root, glob, revision, message):
    with pytest.raises(UsageError, match=message):
        drafts(root, glob, revision)


def test_the_command_replaces_a_file_only_when_told_to(root, tmp_path):
    command = ("exam", "draft", "tools.*", "--revision", NEW, "--root", root)
    printed = cli(*command, cwd=tmp_path)
    assert len(json.loads(printed.stdout)["questions"]) == 4
    assert "Drafted 4 questions" in printed.stderr
    (tmp_path / "bank.yaml").write_text("mine")
    refused = cli(*command, "--output", "bank.yaml", cwd=tmp_path)
    assert (refused.returncode, (tmp_path / "bank.yaml").read_text()) == (2, "mine")
    assert "--force" in refused.stderr
    assert "JSON, YAML or Markdown" in cli(*command, "--output", "bank.csv", cwd=tmp_path).stderr
    assert cli(*command, "--output", "bank.yaml", "--force", cwd=tmp_path).stdout == ""
    assert read_bank(tmp_path / "bank.yaml").format == "yaml"


@pytest.mark.parametrize("revision", ["2025-11-25", NEW])
def test_drafts_pass_the_check_with_no_finding(root, tmp_path, revision):
    shutil.copytree(root, tmp_path, dirs_exist_ok=True)
    cli("exam", "draft", "--revision", revision, "--output", "bank.md", cwd=tmp_path)
    checked = cli("exam", "check", "bank.md", "--format", "json", "--max-age", 99999, cwd=tmp_path)
    questions = json.loads(checked.stdout)["questions"]
    assert checked.returncode == 0
    assert len(questions) >= 20
    assert [q for q in questions if q["findings"]] == []


def test_an_author_with_no_server_drafts_from_the_carried_runs(tmp_path):
    drafted = cli("exam", "draft", "--revision", NEW, "--output", "bank.json", cwd=tmp_path)
    assert "cited run" in drafted.stderr
    assert len(read_bank(tmp_path / "bank.json").questions) >= 20
    assert cli("exam", "check", "bank.json", cwd=tmp_path).returncode == 0
