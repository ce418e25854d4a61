"""What a receipt opens with, which verdicts stand in it, and the badge."""

import re
import subprocess
from xml.etree import ElementTree

import pytest
from report.made_up import NEW, OLD, OPENING, SPOKEN, UNKNOWN_METHOD, add_run, as_json, printed

from mcpprobe.errors import UsageError

from support.keys import needs_ssh_keygen, new_key

BROKEN = "NOT_SUPPORTED MUST"
TAP = {"host.codex": "SUPPORTED", "client.x": "SUPPORTED"}


def opening(root, *targets):
    text = printed(root, "report", *targets).partition("## Findings")[0].replace("\\", "")
    return dict(re.findall(r"(?m)^- (.*?): (.*)", text))


def standing(root):
    (target,) = [t for t in as_json(root, "report")["targets"] if t["target"]["name"] == "notes"]
    return {r["probe"]: (r["status"], r["observed_at"][8:10]) for r in target["records"]}


def host(root, name, day, status, tools, revision=NEW):
    facts = {"model": "stand-in", "host_version": f"1.{day}", "connected": True, "calls": []}
    facts["tools"] = [
        {"name": offered or "u", "offered_as": offered, "changes": [] if offered else ["dropped"]}
        for offered in tools
    ]
    add_run(root, "notes", day, {f"host.{name}": status}, revision, record={"facts": facts})


def test_it_opens_with_the_release_the_date_the_revisions_and_the_hosts(root):
    git = {"commit": "ab" * 20, "modified": True, "found_by": "working-directory"}
    header = {"label": "v2", "git": git, "ci_run": "https://ci.example/7"}
    add_run(root, "notes", 1, SPOKEN, revision=OLD, header={"label": "v1"})
    host(root, "codex", 1, "NOT_SUPPORTED", [None], revision=OLD)
    host(root, "codex", 2, "SUPPORTED", ["t"])
    host(root, "opencode", 2, "PARTIALLY_SUPPORTED", ["t", None])
    add_run(root, "notes", 3, SPOKEN, server="2.0", header=header)
    assert opening(root) == {
        "calls itself": "made-up 2.0",
        "release": "v2",
        "date": "2026-12-01 12:00 to 2026-12-03 12:00 UTC",
        "revisions spoken": f"{OLD}, {NEW}",
        "hosts": "codex 1.2 offered every tool; opencode 1.2 lost 1 tool",
        "older results": "4 verdicts from 2026-12-01 12:00 to 2026-12-02 12:00 UTC (v1), "
        "which no later run replaced",
        "commit": f"{'ab' * 20} (of the working directory), with uncommitted changes",
        "CI run": "https://ci.example/7",
        "signed by": "nobody",
    }
    assert header.items() < as_json(root, "report")["targets"][0]["runs"][-1].items()


def test_it_opens_with_the_server_however_many_hosts_were_run(root):
    add_run(root, "notes", 1, SPOKEN)
    for name in "abcde":
        add_run(root, "notes", 2, {f"host.{name}": "SUPPORTED", "client.x": "SUPPORTED"})
    text = printed(root, "report", "notes")
    assert re.findall(r"(?m)^## (\S+)", text)[:2] == ["notes", "Findings"]
    assert opening(root, "notes")["hosts"].count("SUPPORTED") == 5
    assert "a calling notes" in printed(root, "report", "a calling notes")


@pytest.mark.parametrize("options", [{"quick": True}, {"only": ["x.*"]}, {"skip": ["auth.*"]}])
def test_it_says_when_probes_were_left_out(root, options):
    add_run(root, "notes", 1, SPOKEN, header={"options": options})
    assert opening(root)["left out"].startswith("some probes")
    add_run(root, "notes", 2, SPOKEN | {UNKNOWN_METHOD: "SUPPORTED"})
    add_run(root, "notes", 3, SPOKEN, header={"options": options})
    assert "left out" not in opening(root)


@needs_ssh_keygen
def test_it_names_the_key_that_signed_and_does_not_hide_an_unsigned_run(root, tmp_path_factory):
    key = new_key(tmp_path_factory.mktemp("key") / "ci")
    fingerprint = subprocess.check_output(["ssh-keygen", "-lf", key], text=True).split()[1]
    add_run(root, "notes", 1, SPOKEN, revision=OLD)
    printed(root, "sign", "--key", key)
    assert opening(root)["signed by"] == fingerprint
    add_run(root, "notes", 2, SPOKEN)
    assert opening(root)["signed by"] == f"{fingerprint} (1 of 2 runs)"


@pytest.mark.parametrize("later", ["NOT_TESTED", "UNKNOWN", "AUTH_REQUIRED"])
def test_a_taps_violation_stands_with_its_date_until_another_verdict(root, later):
    add_run(root, "notes", 1, SPOKEN | TAP | {UNKNOWN_METHOD: BROKEN})
    add_run(root, "notes", 2, SPOKEN | {UNKNOWN_METHOD: later})
    assert standing(root)[UNKNOWN_METHOD] == ("NOT_SUPPORTED", "01")
    finding = printed(root, "report").partition(f"{UNKNOWN_METHOD} · MUST\n")[2]
    assert "\n- date: 2026-12-01\n" in finding
    add_run(root, "notes", 3, SPOKEN | {UNKNOWN_METHOD: "SUPPORTED"})
    assert standing(root)[UNKNOWN_METHOD] == ("SUPPORTED", "03")


def test_no_verdict_outlasts_its_revision(root):
    add_run(root, "notes", 1, SPOKEN | {UNKNOWN_METHOD: BROKEN, "x.other": BROKEN})
    add_run(root, "notes", 2, {OPENING: "NOT_SUPPORTED", UNKNOWN_METHOD: "NOT_TESTED"})
    assert standing(root) == {
        OPENING: ("NOT_SUPPORTED", "02"),
        UNKNOWN_METHOD: ("NOT_TESTED", "02"),
    }


def test_a_server_that_has_stopped_answering_is_said_to_have(root):
    add_run(root, "notes", 1, SPOKEN)
    add_run(root, "notes", 2, {OPENING: "UNKNOWN"})
    assert f"at {NEW} reached no verdict, on 2026-12-02" in opening(root)["no answer"]
    assert badge(root)[-1] == "seen 2026-12-01, no answer 2026-12-02"
    for number in range(4):
        add_run(root, f"other-{number}", 2, SPOKEN)
    assert "reached no verdict on notes · local" in printed(root, "report").partition("##")[0]
    add_run(root, "notes", 3, SPOKEN)
    assert "no answer" not in opening(root, "notes")


def badge(root, *targets):
    drawn = ElementTree.fromstring(printed(root, "report", "--format", "badge", *targets))
    return [text.text for text in drawn.findall("{*}text")]


def test_the_badge_has_the_revisions_and_the_date_whatever_was_found(root):
    add_run(root, "notes", 1, {OPENING: "NOT_SUPPORTED"}, revision="2025-06-18")
    assert badge(root) == ["MCP", "no revision spoken", "seen 2026-12-01"]
    for revision in (NEW, OLD):
        add_run(root, "notes", 2, SPOKEN | TAP, revision=revision)
    assert badge(root) == ["MCP", f"{OLD} · {NEW}", "seen 2026-12-02"]
    printed(root, "report", "--output", root.path / "badge.svg")
    add_run(root, "notes", 3, {UNKNOWN_METHOD: BROKEN})
    assert printed(root, "report", "--format", "badge") == (root.path / "badge.svg").read_text()


def test_each_transport_has_its_own_line_on_the_badge(root):
    add_run(root, "<a&b>", 1, SPOKEN)
    add_run(root, "<a&b>", 2, SPOKEN, revision=OLD, transport="stdio")
    assert badge(root) == [
        *("<a&b>@http", NEW, "seen 2026-12-01"),
        *("<a&b>@stdio", OLD, "seen 2026-12-02"),
    ]
    for number in range(7):
        add_run(root, f"other-{number}", 2, SPOKEN)
    with pytest.raises(UsageError, match="Name the one"):
        badge(root)
