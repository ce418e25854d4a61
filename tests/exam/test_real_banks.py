"""Each question of the real banks that the wire bears on can cite the package's evidence."""

import re
import shutil
from pathlib import Path

import pytest

from mcpprobe.evidence.root import Root
from mcpprobe.exam.check.model import ExamVerdict
from mcpprobe.exam.citations.sources import Sources
from mcpprobe.probes.catalogue import catalogue

from support.citing import LEGACY, MODERN, check, cite
from support.running import SHARED, needs_shared

pytestmark = pytest.mark.slow

EXAM, YAML, CAPSTONE = (
    "markdown/practice-exam.md",
    "yaml/questions.yaml",
    "lesson-json/33-capstone.json",
)
SESSIONS = "session.terminated-404 session.id-assigned client.session-404-reinitialize"
STATELESS = "stateless.no-prior-context discover.implemented"

PAIRS = [
    (bank, question, probe, revision)
    for bank, question, probes, revision in (
        (EXAM, "F-S1", "http.protocol-version-absent-default", LEGACY),
        (EXAM, "F-S1", "headers.protocol-version-missing", MODERN),
        (EXAM, "F-S2", "stdio.stdout-only-messages stdio.stderr-logging", LEGACY),
        (EXAM, "A-S1", SESSIONS, LEGACY),
        (YAML, "q-session-id-mechanics", SESSIONS, LEGACY),
        (EXAM, "A-S2", STATELESS, MODERN),
        (YAML, "q-rc-stateless-core", STATELESS, MODERN),
        (EXAM, "S-S1", "auth.audience", LEGACY),
        (YAML, "q-rfc8707-purpose", "auth.audience", MODERN),
        (EXAM, "S-S2", "auth.no-token-passthrough", LEGACY),
        (YAML, "q-token-passthrough", "auth.no-token-passthrough", MODERN),
        (YAML, "q-json-encoding", "jsonrpc.utf8", MODERN),
        (CAPSTONE, "1", "tools.unknown-tool-error tools.invalid-arguments-is-error", MODERN),
        (CAPSTONE, "2", "version.unsupported-error version.unsupported-error-data", MODERN),
        (CAPSTONE, "3", "meta.missing-capability-error", MODERN),
        (CAPSTONE, "4", "client.mrtr-new-id", MODERN),
        (CAPSTONE, "5", "tasks.ext.only-when-declared", MODERN),
    )
    for probe in probes.split()
]


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    return Sources(Root(tmp_path_factory.mktemp("empty")))


@pytest.mark.parametrize(("probe", "revision"), sorted({pair[2:] for pair in PAIRS}))
def test_the_behaviour_is_in_the_evidence(sources, probe, revision):
    assert sources.best(probe, revision).record.status.passed


@needs_shared
@pytest.mark.parametrize(("bank", "question", "probe", "revision"), PAIRS)
def test_the_question_can_cite_it(tmp_path, bank, question, probe, revision):
    path = Path(shutil.copyfile(SHARED / "banks" / bank, tmp_path / Path(bank).name))
    sources = Sources(Root(tmp_path))
    citation = cite(path, question, probe, revision, sources)
    (item,) = [item for item in check(path, sources).questions if item.records]
    assert item.records == [citation.id]
    assert item.verdict not in (ExamVerdict.BROKEN, ExamVerdict.CONTRADICTED)


@needs_shared
def test_no_pair_of_the_banks_own_table_is_left_out():
    table = (SHARED / "banks/README.md").read_text(encoding="utf-8")
    named = set(re.findall(r"`([\w.-]+)`", table)) & set(catalogue())
    assert named
    assert named <= {probe for _, _, probe, _ in PAIRS}
