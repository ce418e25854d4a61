"""Keys against all that probes declare, citing bundled runs. The verdicts are model-labelled."""

import json
import runpy
from dataclasses import replace

import pytest

from mcpprobe.evidence.root import Root
from mcpprobe.exam.banks import read_bank
from mcpprobe.exam.citations.mentions import mentions_in
from mcpprobe.exam.citations.sentence import compose_short
from mcpprobe.exam.citations.sources import Sources
from mcpprobe.exam.matching import rules
from mcpprobe.probes.catalogue import catalogue

from support.citing import MODERN, check, cite, codes, edit, write_bank
from support.running import PROJECT

pytestmark = pytest.mark.usefixtures("with_carried")

NAMES = "Mcp-Name names one tool and the body another. What does the server do?"
VERSION = "A request names a version that the server lacks. What comes back?"
# The stem, the probe, the right option and a wrong one.
PAIRS = [
    (NAMES, "headers.name-mismatch", "Refuses with error -32020", "Runs the tool that it names"),
    (NAMES, "headers.name-mismatch", "HTTP 400", "Return 403 insufficient_scope"),
    ("Which members say how long to keep a list?", "caching.hints-present", "ttlMs", "maxAge"),
    (
        "Over stdio, where may a server print debug text?",
        "stdio.stderr-logging",
        "stderr",
        "stdout",
    ),
    ("Which header repeats the method?", "client.method-header", "Mcp-Method", "X-Method"),
    ("Which side has to implement server/discover?", "discover.implemented", "Server", "Client"),
    (
        "What is the requirement level for listing tools in one order?",
        "tools.list-deterministic-order",
        "SHOULD",
        "MUST",
    ),
    (
        "What holds for the order of tools?",
        "tools.list-deterministic-order",
        "It SHOULD be deterministic",
        "It MUST be deterministic",
    ),
]


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    return Sources(Root(tmp_path_factory.mktemp("carried")))


@pytest.fixture
def judged(tmp_path, sources):
    def judge(stem, probe, key, distractor):
        path = write_bank(tmp_path / "bank.json", (stem, f"*{key}", distractor))
        cite(path, "1", probe, MODERN, sources)
        return check(path, sources).questions[0]

    return judge


@pytest.fixture
def recatalogued():
    """Changes every probe, for one test."""
    original = dict(catalogue())

    def install(probes):
        catalogue().update(probes)
        for cached in (rules._situations, rules._by_cue, rules.described_by, rules._holders):
            cached.cache_clear()

    yield lambda **changes: install({id_: replace(p, **changes) for id_, p in original.items()})
    install(original)


@pytest.mark.parametrize(("stem", "probe", "right", "wrong"), PAIRS)
def test_a_key_moved_to_a_distractor_is_contradicted(judged, stem, probe, right, wrong):
    assert judged(stem, probe, right, wrong).verdict == "CORROBORATED"
    assert judged(stem, probe, wrong, right).verdict == "CONTRADICTED"


@pytest.mark.parametrize(
    ("stem", "probe", "key"),
    [
        (NAMES, "headers.name-mismatch", "Runs the tool anyway, then reports error -32020"),
        (NAMES, "headers.name-mismatch", "Error -32020, and it bans the client"),
        (VERSION, "version.unsupported-error-data", "-32022, with the versions in data.versions"),
        (
            "A proxy sees that Mcp-Name differs from the body. What must the proxy return?",
            "headers.name-mismatch",
            "Error -32020",
        ),
    ],
)
def test_the_right_code_does_not_corroborate_the_rest_of_a_key(judged, stem, probe, key):
    assert judged(stem, probe, key, "Nothing").verdict == "CITED"


def test_a_shared_word_in_the_key_does_not_relate_a_probe(judged):
    key = "So that M applications and N tools need M+N connections"
    item = judged("Why was MCP created?", "tools.list-connection-independent", key, "To train")
    assert codes(item) == ["unrelated-citation"]


@pytest.mark.slow
def test_rewording_every_docstring_changes_no_verdict(tmp_path, recatalogued):
    benchmark = runpy.run_path(str(PROJECT / "benchmarks/exam_check.py"))
    rows = benchmark["rows_of"](benchmark["SETS"] / "tuning.tsv")[:12]
    sources = Sources(Root(tmp_path))

    def verdicts():
        trials = (trial for row in rows for trial in benchmark["trials"](row, sources))
        return [item.verdict for figure, *_, item in trials if "suggestion" not in figure]

    before = verdicts()
    assert {"CORROBORATED", "CONTRADICTED", "CITED"} <= set(before)
    recatalogued(claim="Anything gets HTTP 418 with error -32099, or an error status.")
    assert verdicts() == before


def test_a_probe_that_declares_nothing_leaves_the_key_unchecked(judged, recatalogued):
    recatalogued(answers=None)
    item = judged(NAMES, "headers.name-mismatch", "HTTP 403", "HTTP 400")
    assert (item.verdict, item.findings, item.key_checked) == ("CITED", [], False)


def test_every_short_citation_is_found_again_and_holds_its_link(sources):
    for probe in catalogue().values():
        if cited := sources.observed(probe.id, probe.revisions[-1]):
            sentence = compose_short(cited.run, cited.record)
            (mention,) = mentions_in(f"So it goes. {sentence}")
            assert (mention.passage, mention.short) == (sentence, True)
            assert mention.misstatement(cited.record) is None
            assert (probe.spec_url(cited.record.revision) or "") in sentence


def test_a_short_citation_with_another_date_is_broken(tmp_path, sources):
    cited = sources.best("headers.name-mismatch", MODERN)
    sources.adopt(cited)
    path = write_bank(tmp_path / "bank.json", (NAMES, "*HTTP 400", "HTTP 200"))
    edit(path, json.dumps(read_bank(path).questions[0].rationale), json.dumps(cited.worded(True)))
    (item,) = check(path, sources).questions
    assert (item.verdict, item.findings) == ("CORROBORATED", [])
    edit(path, f"tested {cited.date}", "tested 2026-01-01")
    assert check(path, sources).questions[0].verdict == "BROKEN"


@pytest.mark.parametrize(
    ("stem", "probe", "key", "distractor"),
    [
        ("Which side may send requests?", "jsonrpc.no-server-requests", "The client", "The server"),
        ("Who creates a cursor?", "client.cursor-opaque", "The server", "The client"),
        (
            "A stdio server prints a banner. Why does the client fail?",
            "stdio.stdout-only-messages",
            "The text went to stdout",
            "stderr was closed",
        ),
    ],
)
def test_a_key_about_the_other_party_or_the_breach_is_not_failed(
    judged, stem, probe, key, distractor
):
    assert judged(stem, probe, key, distractor).verdict == "CITED"
