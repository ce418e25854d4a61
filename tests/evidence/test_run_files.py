import base64
import hashlib
import json
import re
import runpy
import subprocess
import sys

import jsonschema
import pytest
from evidence.stored import edited, lines_of, problems, record_run, rows, snapshot

from mcpprobe.evidence.root import Root

from support.running import PROJECT, cli, entries, probe
from support.scripted import AnyVersion, Scripted

RATING_WORDS = re.compile(r"\b(safe|trusted|good|recommended|best|secure)\b", re.IGNORECASE)


def validator(name):
    schema = json.loads((PROJECT / "docs" / "schemas" / f"{name}.schema.json").read_bytes())
    jsonschema.Draft202012Validator.check_schema(schema)
    return jsonschema.Draft202012Validator(schema)


def stored(server, folder, **options):
    run = probe(server.url, server.revision, root=folder, quick=True, transport="http", **options)
    return entries(folder / run.output.path)


def reply_parts(run_entries):
    return [part for entry in run_entries for part in entry.get("reply", {}).get("parts", [])]


def test_each_line_has_its_index_and_is_chained_to_the_one_above(recorded):
    lines, prev = lines_of(recorded.run_files()[0]), None
    for index, line in enumerate(lines):
        entry = json.loads(line)
        assert (entry["index"], entry["prev"], list(entry)[-1]) == (index, prev, "hash")
        prev = hashlib.sha256(line[: line.rindex(b',"hash":')]).hexdigest()
        assert entry["hash"] == prev
    first, *middle, seal = map(json.loads, lines)
    assert (first["kind"], first["format"]) == ("run", 1)
    assert {entry["kind"] for entry in middle} == {"exchange", "record"}
    assert (seal["kind"], seal["entries"], seal["state"]) == ("seal", len(lines), "complete")


def test_ids_lead_to_the_file_and_the_line(tmp_path):
    output = record_run(Root(tmp_path)).output
    layout = r"evidence/runs/(\d{4})-(\d\d)-(\d\d)/\w+-fixture-dual-([0-9a-f]{10})\.jsonl"
    assert output.run == "{}{}{}-{}".format(*re.fullmatch(layout, output.path).groups())
    written = entries(tmp_path / output.path)
    records = [entry for entry in written if entry["kind"] == "record"]
    assert [r.id for r in output.records] == [f"{output.run}-{r['hash'][:12]}" for r in records]
    assert {written[i]["kind"] for record in records for i in record["exchanges"]} == {"exchange"}


@pytest.mark.parametrize("name", ["../../up", "日本語", "x" * 500, "a.b_c"])
def test_any_name_makes_a_file_in_the_day_folder(tmp_path, name):
    output = record_run(Root(tmp_path), name=name).output
    assert (tmp_path / output.path).parent.parent == Root(tmp_path).runs
    assert (output.target.name, problems(Root(tmp_path))) == (name, [])


def test_a_repeated_large_result_is_stored_once_and_shown_whole(tmp_path):
    tools = [{"name": "long", "description": "marker " + "é" * 600, "inputSchema": {}}]
    with AnyVersion(tools=tools) as server:
        run = probe(server.url, "2025-06-18", "2025-11-25", root=tmp_path, quick=True)
    assert (tmp_path / run.output.path).read_bytes().count(b"marker") == 1
    record = run["tools.list-result", "2025-11-25"]
    shown = json.loads(cli("show", record.id, "--format", "json", cwd=tmp_path).stdout)
    (exchange,) = shown["exchanges"]
    asked = json.loads(exchange["request"]["body"]["text"])
    sent = json.dumps({"jsonrpc": "2.0", "id": asked["id"], "result": {"tools": tools}})
    assert exchange["reply"]["parts"] == [{"text": sent}]


def test_bytes_that_are_not_utf8_are_kept_as_base64(tmp_path):
    body = b"\xff\xfe caf\xe9 \x00"
    with Scripted(handle=lambda http: http.reply(200, body)) as server:
        parts = reply_parts(stored(server, tmp_path))
    assert parts[0] == {"base64": base64.b64encode(body).decode()}


@pytest.mark.parametrize("size", [20_000, 17 * 2**20])
def test_of_an_oversized_body_only_the_beginning_is_kept(tmp_path, size):
    body = b"0123456789" * (size // 10)
    with Scripted(handle=lambda http: http.reply(200, body, media_type="text/plain")) as server:
        parts = reply_parts(stored(server, tmp_path))
    assert parts[0] == {"text": body[:4096].decode(), "cut": True}


def test_line_separators_and_surrogates_from_a_server_leave_the_file_intact(tmp_path):
    class Odd(Scripted):
        def answer(self, method, params):
            outcome = super().answer(method, params)
            if method == "initialize":
                outcome["result"]["serverInfo"]["name"] = 'a\ud800\r\n\u2028,"hash":"'
            return outcome

    with Odd() as server:
        stored(server, tmp_path)
    assert problems(Root(tmp_path)) == []
    assert rows(Root(tmp_path))[0]["server"]["name"] == 'a\\ud800\r\n\u2028,"hash":"'


def test_a_servers_praise_stays_in_its_exchange_and_nowhere_else(tmp_path):
    praise = "the best, safe and secure"
    tools = [
        {"name": "a", "description": praise, "inputSchema": {"type": "object"}},
        {"name": "b", "description": praise, "inputSchema": praise},
    ]
    with Scripted(tools=tools) as server:
        done = cli("run", "--revision", server.revision, server.url, cwd=tmp_path)
    root = Root(tmp_path)
    written = entries(root.run_files()[0])
    records = [entry for entry in written if entry["kind"] == "record"]
    assert any(record["violation"] for record in records)
    for text in (json.dumps(records), root.matrix.read_text(), done.stdout, done.stderr):
        assert RATING_WORDS.findall(text) == []
    assert any(json.dumps(tools) in part.get("text", "") for part in reply_parts(written))


def test_a_recheck_changes_no_earlier_row_or_file(root):
    files, matrix = snapshot(root.runs), lines_of(root.matrix)
    record_run(root, name="second")
    assert files.items() < snapshot(root.runs).items()
    assert lines_of(root.matrix)[:-2] == matrix[:-1]
    assert [row["target"]["name"] for row in rows(root)] == ["first", "first", "second", "second"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "target",
    [
        ["--quick", "fixture:dual"],
        ["--revision", "2025-11-25", "--transport", "stdio", "fixture:legacy-tasks"],
        ["--quick", "--", sys.executable, "-c", "raise SystemExit('no')"],
    ],
)
def test_all_that_is_written_has_its_published_schema(tmp_path, target):
    output = json.loads(cli("run", "--format", "json", *target, cwd=tmp_path).stdout)
    validator("run-output").validate(output)
    validator("matrix").validate(json.loads(Root(tmp_path).matrix.read_bytes()))
    entry_schema = validator("run-entry")
    for entry in entries(tmp_path / output["path"]):
        entry_schema.validate(entry)
    assert not entry_schema.is_valid(entry | {"state": "other"})


def test_generated_files_are_current():
    generated = runpy.run_path(PROJECT / "scripts" / "generate.py")["generated"]()
    stale = [path.name for path, text in generated.items() if path.read_text("utf-8") != text]
    assert generated
    assert stale == [], "run `make generated`"


def test_the_documented_checker_works(root):
    page = (PROJECT / "docs" / "formats.md").read_text("utf-8")
    (checker,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert len(checker.splitlines()) <= 10
    path = root.run_files()[0]
    lines = lines_of(path)

    def passes(content):
        path.write_bytes(b"".join(content))
        command = [sys.executable, "-c", checker, path]
        return subprocess.run(command, capture_output=True).returncode == 0

    assert passes(lines)
    assert passes(line.replace(b"\n", b"\r\n") for line in lines)
    for rehash in (False, True):
        assert not passes([lines[0], edited(lines[1], rehash, connection=99), *lines[2:]])
    assert not passes(lines[:2] + lines[3:])
    assert not passes(lines[:-1])
    assert not passes([])
