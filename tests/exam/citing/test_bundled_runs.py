"""The runs in the package, and the script that puts them there."""

import gzip
import json
import runpy
from dataclasses import replace

import pytest

from mcpprobe.errors import ProbeError, UsageError
from mcpprobe.evidence.root import Root
from mcpprobe.evidence.store.chain import content_of, uncompressed_name
from mcpprobe.evidence.store.runs import Run
from mcpprobe.exam import bundled_runs as bundled
from mcpprobe.exam.banks import read_bank
from mcpprobe.exam.citations.editing import refresh
from mcpprobe.exam.citations.sources import Sources
from mcpprobe.probes.catalogue import catalogue

from support.citing import LEGACY, MODERN, UNKNOWN_METHOD, check, filed
from support.running import PROJECT, cli

SCRIPT = runpy.run_path(str(PROJECT / "scripts/bundle_runs.py"))
RELEASED = "20261225-cb86a17b9a-47854c1f00ce"


@pytest.mark.slow
def test_the_package_carries_the_latest_runs(with_carried):
    latest = {
        uncompressed_name(run.path): content_of(run.path)
        for run in SCRIPT["latest_runs"](Root(PROJECT))
    }
    packed = {p.stem: gzip.decompress(p.read_bytes()) for p in bundled.FOLDER.glob("*/*")}
    packed = {name: content for name, content in packed.items() if "-fixture-" not in name}
    assert packed.keys() == latest.keys(), "run scripts/bundle_runs.py"
    assert all(packed[name] == latest[name] for name in latest)


@pytest.mark.process
def test_an_author_with_no_server_can_cite_and_verify(tmp_path):
    done = cli("cite", UNKNOWN_METHOD, "--revision", MODERN, "--format", "json", cwd=tmp_path)
    assert json.loads(done.stdout)["target"]["name"] in bundled.GENERAL_SERVERS
    verified = cli("verify", "--format", "json", cwd=tmp_path)
    assert json.loads(verified.stdout).items() >= {"ok": True, "runs": 1}.items()


@pytest.mark.parametrize(
    ("probe", "revision"),
    [
        ("session.terminated-404", LEGACY),
        ("stdio.stdout-only-messages", MODERN),
        ("tasks.ext.get-unknown-id", MODERN),
        ("tasks.legacy.capability-declared", LEGACY),
    ],
)
def test_both_transports_and_both_kinds_of_task_are_carried(with_carried, root, probe, revision):
    assert Sources(root).best(probe, revision).record.status.passed


@pytest.mark.slow
def test_bundling_takes_whole_runs_and_drops_older_ones(root, tmp_path, whole_runs, conforming):
    first, *others = SCRIPT["SERVERS"]
    folder = tmp_path / "bundle"
    kept = [filed(whole_runs[2], root, name, days_ago=5) for name in others]
    with pytest.raises(ProbeError, match=first):
        SCRIPT["bundle"](root, folder)
    filed(whole_runs[2], root, first, days_ago=9)
    SCRIPT["bundle"](root, folder)
    kept.append(filed(whole_runs[2], root, first, days_ago=5))
    filed(conforming, root, first, days_ago=1)  # of a few probes only
    SCRIPT["bundle"](root, folder)
    assert {path.stem for path in folder.glob("*/*")} == {path.name for path in kept}
    assert len(list(folder.iterdir())) == 1


@pytest.mark.slow
@pytest.mark.process
def test_fixtures_are_run_for_just_what_no_other_run_shows(root, conforming):
    wanted = [
        "tasks.ext.update-ack",
        "interop.array-items",
        "skills.get-unknown",
        "client.stdin-only-messages",
        "client.cursor-opaque",
    ]
    probes = [catalogue()[id_] for id_ in [*wanted, "tools.unknown-tool-error"]]
    probes = [replace(probe, revisions=(MODERN,)) for probe in probes]
    carried = Run.read(conforming)
    runs = SCRIPT["fixture_runs"]([carried], root, probes)
    recorded = {record.probe for run in runs for record in run.records}
    assert recorded - {"revision.supported", "client.revision-supported"} == set(wanted)
    assert SCRIPT["unshown"]([carried, *runs], probes) == []
    assert SCRIPT["unshown"](runs, [replace(probes[0], version=99)])


def test_each_probe_that_a_fixture_can_show_has_a_conforming_record(with_carried, root):
    sources = Sources(root)
    lacking = [
        probe.id
        for probe in SCRIPT["showable"]()
        for cited in [[sources.observed(probe.id, revision) for revision in probe.revisions]]
        if not any(c and c.record.status.passed for c in cited)
    ]
    assert lacking == [], "run scripts/bundle_runs.py --fixtures"


def test_a_conforming_fixture_is_cited_before_an_sdk_that_violates(with_carried, root):
    sources = Sources(root)
    every = [sources.all(probe, MODERN) for probe in catalogue()]
    mixed = [c for c in every if len({bool(each.record.violation) for each in c}) == 2]
    assert any(cited[0].target.kind == "reference" for cited in mixed)
    assert not any(cited[0].record.violation for cited in mixed)


def test_a_refusal_does_not_send_the_author_to_a_carried_server(with_carried, root):
    with pytest.raises(UsageError, match=r"it needs HTTP\+SSE\..* mcpprobe run fixture:dual "):
        Sources(root).best("sse.post-endpoint", "2024-11-05", "python-sdk-2")
    with pytest.raises(UsageError, match=r"NOT_TESTED.* mcpprobe run fixture:dual "):
        Sources(root).best(UNKNOWN_METHOD, MODERN, "server-everything")


@pytest.mark.process
def test_nothing_is_copied_for_a_dry_run_or_a_read_only_bank(tmp_path, bank):
    words = "exam", "cite", bank, "1", UNKNOWN_METHOD, "--revision", MODERN
    assert cli(*words, "--dry-run", cwd=tmp_path).returncode == 0
    bank.chmod(0o444)
    assert "read-only" in cli(*words, cwd=tmp_path).stderr
    assert list(tmp_path.iterdir()) == [bank]


def test_servers_that_lack_an_optional_behaviour_are_not_said_to_disagree(with_carried, root):
    sentence = Sources(root).best("stdio.stderr-logging", "2025-11-25").sentence
    assert " did not show it. " in sentence


def test_a_citation_of_an_earlier_release_is_restored_and_its_key_still_judged(tmp_path, root):
    """Nothing else is carried here, and the probe has had a new version since."""
    stem = "In 2026-07-28, Mcp-Name names one tool and the body another. What comes back?"
    question = {"question": stem, "options": ["HTTP 403", "HTTP 400"], "answer": "A"}
    path, sources = tmp_path / "bank.json", Sources(root)
    path.write_text(json.dumps([question | {"explanation": f"See [mcpprobe:{RELEASED}]"}]))
    assert sources.observed("headers.name-mismatch", MODERN) is None
    assert sources.adopt(sources.by_id(RELEASED))
    assert check(path, sources).questions[0].verdict == "CONTRADICTED"


def test_accepting_moves_a_citation_to_the_probes_new_version(with_carried, tmp_path, root):
    question = {"question": "Which status?", "options": ["403", "400"], "answer": "B"}
    path, sources = tmp_path / "bank.json", Sources(root)
    path.write_text(json.dumps([question | {"explanation": f"See [mcpprobe:{RELEASED}]"}]))
    old = sources.by_id(RELEASED)
    record = old.record.model_copy(update={"id": f"{RELEASED}0", "probe_version": 99})
    sources.all = lambda probe, revision: [replace(old, record=record)]
    assert refresh(read_bank(path), sources).steps[0].action == "current"
    assert f"{RELEASED}0]" in refresh(read_bank(path), sources, accept=True).after.text
