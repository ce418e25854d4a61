"""`mcpprobe history`, and naming a target."""

import pytest
from report.made_up import NEW, OLD, OPENING, SPOKEN, UNKNOWN_METHOD, add_run, as_json, printed

from mcpprobe.errors import DamagedEvidence, UsageError

BROKEN = "NOT_SUPPORTED SHOULD"


def days(root, *statuses, name="notes", **options):
    return [
        add_run(root, name, day, SPOKEN | {UNKNOWN_METHOD: status}, **options)
        for day, status in enumerate(statuses, 1)
    ]


def steps(root, *arguments):
    return [
        [(c["observed_at"][8:10], c["before"], c["status"], c["runs"]) for c in target["changes"]]
        for target in as_json(root, "history", *arguments)["targets"]
    ]


def test_each_change_has_its_date_and_record(root):
    runs = days(root, "SUPPORTED", "SUPPORTED", BROKEN, "SUPPORTED", "SUPPORTED")
    assert steps(root, "notes", UNKNOWN_METHOD) == [
        [
            ("01", None, "SUPPORTED", 2),
            ("03", "SUPPORTED", "NOT_SUPPORTED", 1),
            ("04", "NOT_SUPPORTED", "SUPPORTED", 2),
        ]
    ]
    text = printed(root, "history", "notes", "jsonrpc.*")
    assert "2026-12-03 12:00  NOT_SUPPORTED, a SHOULD violation" in text
    assert runs[2].records[1].id in text
    assert "in 2 runs, the last on 2026-12-05" in text
    assert OPENING not in text


def test_without_a_probe_it_goes_run_by_run(root):
    runs = days(root, "SUPPORTED", "SUPPORTED", "SUPPORTED", BROKEN)
    text = printed(root, "history", "notes")
    assert "first results: 2 core" in text
    assert "No change in 2 runs, the last on 2026-12-03" in text
    assert text.endswith(
        f"2026-12-04 12:00 · run {runs[3].header.run} · made-up 1.0\n"
        f"  {UNKNOWN_METHOD} · {NEW}\n"
        "    SUPPORTED → NOT_SUPPORTED, a SHOULD violation\n"
        "    seen on day 4\n"
    )


def test_runs_are_in_order_of_date_however_they_were_merged(root):
    for day, status in ((9, "UNKNOWN"), (2, "SUPPORTED")):
        add_run(root, "notes", day, {OPENING: status})
    assert steps(root, "notes") == [
        [("02", None, "SUPPORTED", 1), ("09", "SUPPORTED", "UNKNOWN", 1)]
    ]


def test_a_run_that_leaves_a_probe_out_changes_nothing(root):
    days(root, "SUPPORTED")
    add_run(root, "notes", 2, SPOKEN)
    assert steps(root, "notes", UNKNOWN_METHOD) == [[("01", None, "SUPPORTED", 1)]]


def test_a_lost_revision_is_told_once(root):
    days(root, "SUPPORTED")
    add_run(root, "notes", 2, {OPENING: "UNKNOWN", UNKNOWN_METHOD: "NOT_TESTED"})
    text = printed(root, "history", "notes")
    assert f"1 other result at {NEW} changed with it" in text
    assert UNKNOWN_METHOD not in text


def test_a_new_version_of_the_probe_is_pointed_out(root):
    days(root, "SUPPORTED")
    add_run(root, "notes", 2, {UNKNOWN_METHOD: BROKEN}, record={"probe_version": 2})
    assert "the probe's own version changed too" in printed(root, "history", "notes")
    assert as_json(root, "history", "notes")["targets"][0]["changes"][-1]["probe_changed"]


def test_a_tap_and_a_run_do_not_erase_each_other(root):
    run = SPOKEN | {UNKNOWN_METHOD: "SUPPORTED", "host.codex": "NOT_TESTED"}
    tap = {UNKNOWN_METHOD: "NOT_TESTED", "client.x": "NOT_TESTED"}
    add_run(root, "notes", 1, run)
    add_run(root, "notes", 2, tap | {"host.codex": "SUPPORTED"})
    add_run(root, "notes", 3, run)
    add_run(root, "notes", 4, tap | {"host.codex": "NOT_TESTED"})
    assert steps(root, "notes", UNKNOWN_METHOD) == [[("01", None, "SUPPORTED", 2)]]
    assert steps(root, "notes", "host.codex")[0][-1] == ("02", "NOT_TESTED", "SUPPORTED", 1)


def test_what_a_tapped_host_did_is_not_laid_on_the_server_or_another_host(root):
    for day, host, status in ((1, "codex", "SUPPORTED"), (2, "mine", "NOT_SUPPORTED MUST")):
        add_run(root, "notes", day, SPOKEN | {f"host.{host}": "SUPPORTED", "client.x": status})
    found = as_json(root, "history", "notes")["targets"]
    assert {t["target"]["name"]: [c["probe"] for c in t["changes"]] for t in found} == {
        "notes": [OPENING, "host.codex", "host.mine"],
        "codex calling notes": ["client.x"],
        "mine calling notes": ["client.x"],
    }
    assert as_json(root, "report")["dataset"]["runs"] == 2
    reported = as_json(root, "report", "notes")["targets"]
    assert [t["target"]["name"] for t in reported if t["records"][0]["violation"]] == [
        "mine calling notes"
    ]
    assert "client" not in printed(root, "diff", "notes~1", "notes")
    assert "client: 1 different" in printed(
        root, "diff", "codex calling notes", "mine calling notes"
    )
    assert as_json(root, "show", "notes", "client.x")["record"]["violation"] == "MUST"


def test_transports_and_credentials_have_their_own_histories(root):
    days(root, "SUPPORTED", "SUPPORTED", transport="stdio")
    days(root, "AUTH_REQUIRED", "AUTH_REQUIRED")
    days(root, BROKEN, BROKEN, auth="bearer")

    def statuses(typed):
        return [status for ((_, _, status, _),) in steps(root, typed, UNKNOWN_METHOD)]

    assert statuses("notes") == ["NOT_SUPPORTED", "AUTH_REQUIRED", "SUPPORTED"]
    assert statuses("notes@stdio") == ["SUPPORTED"]
    assert statuses("notes@bearer") == ["NOT_SUPPORTED"]
    assert statuses("notes@none@http") == statuses("notes@http@none") == ["AUTH_REQUIRED"]
    assert "notes · local · Streamable HTTP · auth: bearer\n" in printed(root, "history", "notes")
    shown = as_json(root, "show", "notes@bearer", UNKNOWN_METHOD)
    assert shown["record"]["status"] == "NOT_SUPPORTED"


@pytest.mark.parametrize("name", ["npx notes@stdio", "notes~1", "a@2026-12-01", "x[1]*", "é 日本"])
def test_a_name_may_look_like_a_choice(root, name):
    days(root, "SUPPORTED", name=name)
    for typed in (name, f"{name}@http"):
        assert as_json(root, "history", typed)["targets"][0]["target"]["name"] == name


def test_revisions_can_be_chosen(root):
    days(root, "SUPPORTED")
    days(root, BROKEN, revision=OLD)
    assert steps(root, "notes", UNKNOWN_METHOD, "--revision", OLD)[0][0][2] == "NOT_SUPPORTED"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["nots"], "Did you mean notes?"),
        (["notes@sse"], "no run of notes@sse. There are runs of notes@http@none."),
        (["notes@2026-11-30"], "no run on or before 2026-11-30"),
        (["notes@2026-13-01"], "2026-13-01 is not a date"),
        (["notes~1"], "no run 1 before its latest"),
        (["notes", "jsonrpc.unknown-metod"], f"Did you mean {UNKNOWN_METHOD}?"),
        (["notes", "--revision", OLD], f"no record at {OLD}"),
        (["notes", "--revision", "2020-01-01"], "not a tracked revision"),
        (["http://ann:opensesame@127.0.0.1:1/~1"], "named 'http://[redacted]@127.0.0.1:1/"),
    ],
)
def test_what_was_not_found_is_named(root, arguments, cause):
    days(root, "SUPPORTED")
    with pytest.raises(UsageError) as error:
        printed(root, "history", *arguments)
    assert cause in str(error.value)


def test_a_change_is_never_told_from_a_damaged_run(root):
    path = days(root, "SUPPORTED", BROKEN)[1].path
    path.write_bytes(path.read_bytes().replace(b"day 2", b"day 3"))
    with pytest.raises(DamagedEvidence, match="edited at entry 1"):
        printed(root, "history", "notes")


def test_the_matrix_counts_clients_apart_and_shows_what_a_gated_server_allowed(root):
    add_run(root, "gated", 1, {OPENING: "AUTH_REQUIRED", "auth.x": "SUPPORTED"})
    add_run(root, "old", 1, {OPENING: "NOT_SUPPORTED", UNKNOWN_METHOD: "NOT_TESTED"})
    add_run(root, "tapped", 1, {UNKNOWN_METHOD: "SUPPORTED", "client.x": "NOT_SUPPORTED MUST"})
    lines = [" ".join(line.split()) for line in printed(root, "matrix").splitlines()]
    assert [
        line.removeprefix(f"{NEW} 2026-12-01 ") for line in lines if line[:1] in ("2", "c")
    ] == [
        "AUTH_REQUIRED",
        "core 1 0 0 1",
        "not spoken",
        "core 1 0 0 0",
        "client 0 0 1 0",
    ]
