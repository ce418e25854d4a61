"""Citing what a client, a host or a protected server did."""

import json
import re
import subprocess

import pytest

from mcpprobe.errors import UsageError
from mcpprobe.evidence.root import Root
from mcpprobe.exam.citations.mentions import mentions_in
from mcpprobe.exam.citations.sentence import tapped_host
from mcpprobe.exam.citations.sources import Sources

from support.citing import LEGACY, MODERN, check, cite, codes, recorded, write_bank
from support.clients import SAMPLE, interrupt, judge, sample, waiting

pytestmark = pytest.mark.slow

NEW_ID = "client.mrtr-new-id"


@pytest.fixture(scope="module")
def observed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("observed")
    judge(sample(), MODERN, root=folder, only=[NEW_ID], name="agent")
    judge(sample("mrtr-new-id"), MODERN, root=folder, only=[NEW_ID], name="careless")
    recorded(folder, "fixture:oauth", LEGACY, only=["auth.audience"])
    recorded(folder, "fixture:dual", MODERN, only=["jsonrpc.version-field"])
    for host, *faults in (["my-editor"], ["codex", "accept-post"]):
        with waiting("tap", "--host", host, "fixture:dual", cwd=folder) as process:
            subprocess.run([*SAMPLE, process.url, *faults], check=True)
            interrupt(process)
    return Root(folder)


TAPPED = "its own reference fixture fixture:dual (mcpprobe-dual 1.0.0)"


@pytest.mark.parametrize(
    ("probe", "revision", "words"),
    [
        (
            NEW_ID,
            MODERN,
            "watched the client agent (sample 1.0) over Streamable HTTP at revision 2026-07-28 to "
            "check whether a client's retry after input_required has a new JSON-RPC id, not that "
            "of the original request; probe client.mrtr-new-id recorded SUPPORTED (2 retries after "
            "input_required checked, none at fault), though careless disagreed.",
        ),
        (
            "host.my-editor",
            MODERN,
            f"watched a host said to be my-editor, which called itself sample 1.0, use {TAPPED} "
            "over Streamable HTTP at revision 2026-07-28 to check whether the server works with "
            "the host my-editor; probe host.my-editor recorded SUPPORTED (the server gave results "
            "for tools/call, tools/list).",
        ),
        ("client.method-header", MODERN, "watched a host said to be codex (sample 1.0) over "),
        ("auth.audience", LEGACY, "to its own reference fixture fixture:oauth "),
    ],
)
def test_it_reads_well_and_holds(observed, tmp_path, probe, revision, words):
    bank = write_bank(tmp_path / "bank.json", (f"In {revision}, what is shown?", "*This", "That"))
    citation = cite(bank, "1", probe, revision, observed)
    assert words in citation.sentence
    (mention,) = mentions_in(json.loads(bank.read_text())["questions"][0]["explanation"])
    assert (mention.ours, mention.subject) == (True, (probe, revision))
    (item,) = check(bank, observed).questions
    assert not {"citation-edited", "citation-misstated", "probe-changed"} & set(codes(item))


def test_one_hosts_record_does_not_replace_anothers(observed):
    sources = Sources(observed)
    cited, newer = (sources.best("client.accept-post", MODERN, h) for h in ("my-editor", "codex"))
    assert sources.best("client.accept-post", MODERN, "fixture:dual") == cited
    assert newer.record.violation
    assert sources.newest(cited) == cited
    assert ", though codex disagreed. " in cited.sentence


def test_a_tap_does_not_replace_a_run_of_the_same_server(observed):
    sources = Sources(observed)
    every = sources.all("jsonrpc.version-field", MODERN)
    (probed,) = [c for c in every if c.is_of("fixture:dual") and not tapped_host(c.run)]
    assert sources.newest(probed) == probed


def test_a_tap_is_cited_after_a_run_of_the_same_day(observed):
    every = Sources(observed).all("jsonrpc.version-field", MODERN)
    assert [tapped_host(citation.run) for citation in every] == [None, "codex", "my-editor"]


@pytest.mark.parametrize(
    ("probe", "command"),
    [
        (NEW_ID, f"mcpprobe client --revision {MODERN} --only {NEW_ID} --root "),
        ("client.stdin-only-messages", "-- COMMAND {command}"),
        ("host.cursor", "mcpprobe tap --host cursor URL"),
        ("auth.audience", "mcpprobe run fixture:oauth "),
    ],
)
def test_a_refusal_gives_the_command_that_would_observe_it(root, probe, command):
    with pytest.raises(UsageError, match=re.escape(command)):
        Sources(root).best(probe, MODERN)
