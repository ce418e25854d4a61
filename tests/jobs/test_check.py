import json
import signal
import subprocess
from xml.etree import ElementTree

import pytest

from support.running import MCPPROBE, cli
from support.scripted import Scripted

FAULTY = "dual+session.terminated-404"


def configure(project, fixture):
    project.configure(f"""
        [targets.notes]
        fixture = "{fixture}"
        revisions = ["2025-11-25", "2026-07-28"]
        only = ["session.*", "discover.*"]
    """)


def baseline(project, fixture):
    configure(project, fixture)
    assert project("check", "--update").returncode == 0
    return project.path / "baselines/notes.toml"


def kinds(output):
    return [(d["kind"], d["probe"], d["revision"]) for d in output["differences"]]


def test_without_a_baseline_nothing_is_sent(project):
    with Scripted() as server:
        project.configure(f'[targets.notes]\nurl = "{server.url}"')
        done = project("check")
    assert (done.returncode, server.received) == (2, [])
    assert "mcpprobe check --update notes" in done.stderr


def test_without_a_configuration_it_shows_one(project):
    done = project("check")
    assert done.returncode == 2
    assert "[targets.notes]" in done.stderr


@pytest.mark.slow
def test_a_passing_run_is_kept_only_on_request(project):
    path = baseline(project, FAULTY)
    written = path.read_bytes()
    code, (output,) = project.json("check")
    assert (code, output["ok"], output["differences"]) == (0, True, [])
    assert {output["run"], output["path"], *(r["id"] for r in output["records"])} == {None}
    assert sorted(p.name for p in project.path.iterdir()) == ["baselines", "mcpprobe.toml"]

    done = project("check", "--record", "--update")
    (run,) = project.runs()
    assert done.returncode == 0
    assert run.name in done.stdout
    assert path.read_bytes() == written


@pytest.mark.slow
def test_a_new_violation_fails_and_its_run_is_kept(project):
    path = baseline(project, "dual")
    written = path.read_bytes()
    configure(project, FAULTY)
    done = project("check")
    (run,) = project.runs()
    assert done.returncode == 1
    assert "new violation  session.terminated-404 · 2025-11-25" in done.stdout
    assert run.relative_to(project.path).as_posix() in done.stdout
    assert path.read_bytes() == written

    fields = dict(line.split(None, 1) for line in done.stdout.splitlines() if line[:3] == "  r")
    assert project("show", fields["record"]).returncode == 0
    assert project(*fields["repeat"].split()[1:]).returncode == 1
    assert project("verify").returncode == 0


@pytest.mark.slow
def test_a_fixed_violation_fails_until_the_baseline_is_updated(project):
    baseline(project, FAULTY)
    configure(project, "dual")
    code, (output,) = project.json("check")
    assert (code, kinds(output)) == (
        1,
        [("fixed-violation", "session.terminated-404", "2025-11-25")],
    )
    assert output["differences"][0]["was"] == {"status": "NOT_SUPPORTED", "violation": "MUST"}
    assert "1 fixed violation" in project("check", "--update").stdout
    assert project("check").returncode == 0


@pytest.mark.slow
def test_a_lost_revision_fails_and_a_gained_one_does_not(project):
    baseline(project, "dual")
    configure(project, "modern")
    code, (output,) = project.json("check")
    assert (code, kinds(output)) == (1, [("lost-revision", "revision.supported", "2025-11-25")])
    baseline(project, "modern")
    configure(project, "dual")
    code, (output,) = project.json("check")
    assert (code, kinds(output)) == (0, [("new-revision", "revision.supported", "2025-11-25")])


def test_an_outage_fails_the_check_and_never_becomes_the_baseline(project):
    with Scripted() as server:
        project.configure(f'[targets.notes]\nurl = "{server.url}"\nquick = true')
        project("check", "--update")
    path = project.path / "baselines/notes.toml"
    written = path.read_bytes()
    checked, updated = project("check"), project("check", "--update")
    assert (checked.returncode, updated.returncode) == (1, 3)
    assert "the connection was refused" in checked.stdout
    assert "incomplete" in updated.stdout
    assert path.read_bytes() == written


def test_a_gate_is_incomplete_unless_the_target_is_anonymous(project):
    with Scripted(handle=lambda http: http.reply(401)) as server:
        target = f'[targets.notes]\nurl = "{server.url}"\nquick = true\n'
        project.configure(target)
        assert project("check", "--update").returncode == 3
        project.configure(target + "anonymous = true")
        assert project("check", "--update").returncode == 0
        assert project("check").returncode == 0


@pytest.mark.slow
def test_update_replaces_a_conflicted_baseline_but_not_a_newer_format(project):
    path = baseline(project, "dual")
    written = path.read_text()
    path.write_text(f"<<<<<<< ours\n{written}")
    assert project("check").returncode == 2
    assert project("check", "--update").returncode == 0
    assert path.read_text() == written
    path.write_text("format = 2\n")
    assert project("check", "--update").returncode == 2
    assert path.read_text() == "format = 2\n"


@pytest.mark.parametrize(("known", "tag"), [("dual", "failure"), (FAULTY, "skipped")])
def test_junit_fails_a_difference_and_not_a_known_violation(project, known, tag):
    baseline(project, known)
    configure(project, FAULTY)
    done = project("check", "--format", "junit", "--output", "check.xml")
    document = ElementTree.parse(project.path / "check.xml")
    assert document.find(f".//testcase[@name='session.terminated-404']/{tag}") is not None
    assert int(document.getroot().get("failures")) == done.returncode
    assert "notes: " in done.stderr


@pytest.mark.slow
def test_an_interrupted_update_writes_no_baseline_and_keeps_its_run(project):
    def hang(http):
        process.send_signal(signal.SIGINT)
        server.stopping.wait()

    with Scripted(handle=hang) as server:
        project.configure(f'[targets.a]\nurl = "{server.url}"\n[targets.b]\nfixture = "dual"')
        command = [*MCPPROBE, "check", "--update", "--format", "json"]
        with subprocess.Popen(command, cwd=project.path, stdout=subprocess.PIPE) as process:
            output = json.loads(process.stdout.read())
    assert (process.returncode, output["interrupted"]) == (130, True)
    assert not (project.path / "baselines").exists()
    assert len(project.runs()) == 1


@pytest.mark.parametrize(
    ("baselines", "code", "message"),
    [("pyproject.toml/below", 3, "is not a folder"), (".", 2, "is not a baseline")],
)
def test_update_finds_out_first_where_it_cannot_write(project, baselines, code, message):
    other = project.write("pyproject.toml", "[project]")
    with Scripted() as server:
        project.configure(f'baselines = "{baselines}"\n[targets.pyproject]\nurl = "{server.url}"')
        done = project("check", "--update")
    assert (done.returncode, server.received, other.read_text()) == (code, [], "[project]")
    assert message in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("obstacle", ["evidence", "matrix/conformance-matrix.json"])
def test_a_difference_fails_though_its_run_cannot_be_kept(project, obstacle):
    baseline(project, "dual")
    configure(project, FAULTY)
    project.write(obstacle, '{"format": 99, "rows": []}')
    done = project("check", "--format", "junit")
    totals = ElementTree.fromstring(done.stdout).attrib
    assert (done.returncode, totals["failures"], totals["errors"]) == (1, "1", "1")


def test_from_a_subfolder_the_annotation_finds_the_baseline(project):
    baseline(project, "dual")
    configure(project, FAULTY)
    (below := project.path / "below").mkdir()
    actions = {"GITHUB_ACTIONS": "true", "GITHUB_WORKSPACE": str(project.path)}
    done = cli("check", "--config", "../mcpprobe.toml", cwd=below, env=actions)
    assert "differs from ../baselines/notes.toml" in done.stdout
    assert ",file=baselines/notes.toml::" in done.stderr


@pytest.mark.slow
def test_the_command_that_it_suggests_updates_the_file_that_was_named(project):
    baseline(project, "dual")
    configure(project, FAULTY)
    (project.path / "mcpprobe.toml").rename(project.path / "other.toml")
    said = project("check", "--config", "other.toml").stdout
    (command,) = [line.split() for line in said.splitlines() if "--update" in line]
    assert project(*command[1:]).returncode == 0
    assert project("check", "--config", "other.toml").returncode == 0


def test_several_targets_get_one_notice_of_calls(project):
    with Scripted() as server:
        target = f'url = "{server.url}"\nquick = true\n'
        project.configure(f"[targets.a]\n{target}[targets.b]\n{target}calls.echo = {{}}")
        (notice,) = project("check", "--update").stderr.splitlines()
    assert notice.startswith("mcpprobe may call echo at most")
