"""The files that `run --targets` reads."""

import json
import re

import pytest

from mcpprobe.errors import UsageError
from mcpprobe.runner.jobs import plan_of
from mcpprobe.runner.sweep import Shard, jobs_of
from mcpprobe.targets.lists import read_listing

A, B = "https://a.example/mcp", "https://b.example/mcp?x=1,2"
OFFICIAL = "io.modelcontextprotocol.registry/official"


def read(project, text, name="targets", flags=None):
    jobs, skipped = jobs_of(read_listing(project.write(name, text)), flags or {}, Shard())
    return jobs, {item.label: item for item in skipped}


def listed(name, *remotes, meta=None, **more):
    remotes = [r if isinstance(r, dict) else {"type": "sse", "url": r} for r in remotes]
    server = {"name": name, "version": "1.0.0", "description": "d", "remotes": remotes, **more}
    return {"server": server, "_meta": {OFFICIAL: meta or {"status": "active", "isLatest": True}}}


@pytest.mark.parametrize(
    "text",
    [
        f"{A}\n{B}",
        f"# ours\n\n  {A}  # the first\r\n{B}\r\n",
        f'"{A}",,\n"{B}";\n,,\n',
        f"URL\n{A}\n\n{B}\n",
        f'Our servers\n\nOwner, Url \nme, {A}\n,\nyou,"{B}"\n',
        f'name,url\na,{A}\n# old,https://c.example\nb,"{B}"\n',
        f"#\turl\n#1\t{A}\n#2\t{B}\n",
        f"Targets:\n- {A}  # the first\n- {B}\n",
        f'```toml\n[targets.a]\nurl = "{A}"\n[targets.b]\nurl = "{B}"\n```\n',
        f"sep=;\nurl;note\n{A};first\n{B};\n",
        f"```text\n{A}\n{B}\n```\n",
        f"- {A}\n* <{B}>\n",
        json.dumps([A, B]),
        f'// ours\n["{A}", "{B}",]',
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_list_of_urls_as_people_keep_it(tmp_path, text, encoding):
    (path := tmp_path / "list").write_bytes(text.encode(encoding))
    jobs, skipped = jobs_of(read_listing(path), {}, Shard())
    assert [job.url for job in jobs] == [A, B]
    assert not any(item.faulty for item in skipped)


def test_a_table_gives_names_and_is_not_guessed_at_without_a_header(project):
    (job,), skipped = read(project, f"name\turl\nnotes\t{A}\nmail\t\n")
    assert (job.name, job.url, skipped["line 3"].reason) == ("notes", A, "it has no URL")
    with pytest.raises(UsageError, match="line 1: there are several columns"):
        read(project, f"{A},notes\n", "servers.csv")


def test_a_bad_or_repeated_line_is_named_without_its_secrets(project):
    jobs, skipped = read(project, f"{A}\nftp://u:hunter2-hunter2@b.example\n{A}\n")
    assert [job.url for job in jobs] == [A]
    assert (skipped["line 2"].faulty, skipped["line 3"].faulty) == (True, False)
    assert "hunter2" not in skipped["line 2"].reason
    assert skipped["line 3"].reason == "it repeats line 1"


def test_a_client_configuration_with_comments_and_placeholders(project, monkeypatch):
    monkeypatch.setenv("NOTES_KEY", "marker-0123456789")
    monkeypatch.setenv("AUTH", "ours")
    project.write(".env", "export FROM_FILE='a b' # comment\nBOTH=file\n")
    text = """{
      // an editor's
      "servers": {
        "web": {"type": "sse", "url": "https://a.example/${AREA:-mcp}",
                "headers": {"X-Key": "${env:NOTES_KEY}"},},
        "piped": {"command": "node", "args": ["${workspaceFolder}/s.js", "${AUTH}", "${UNSET}", 8],
                  "env": {"AUTH": "theirs", "BOTH": 1}, "envFile": "${workspaceFolder}/.env"},
        "off": {"command": "x", "disabled": true},
        "asks": {"url": "https://a.example", "headers": {"X-Key": "${input:key}"}},
        "unset": {"serverUrl": "https://a.example", "headers": {"X-Key": "${env:UNSET}"}},
        "empty": {}, /* nothing */
        "odd": {"command": "x", "env": ["A=1"]},
      },
    }"""
    (web, piped), skipped = read(project, text, ".vscode/mcp.json", {"headers": ("X-All: 1",)})
    assert (web.name, web.url, web.options.transport) == ("web", A, "sse")
    assert plan_of(web).credentials.headers == {"X-Key": "marker-0123456789", "X-All": "1"}
    assert piped.entry.what == ("node", f"{project.path}/s.js", "${AUTH}", "${UNSET}", "8")
    assert plan_of(piped).env == {"FROM_FILE": "a b", "BOTH": "1", "AUTH": "theirs"}
    assert piped.options.cwd == project.path
    faulty = {label: item.faulty for label, item in skipped.items()}
    assert faulty == {"off": False, "asks": True, "unset": True, "empty": True, "odd": True}
    assert "${input:key}" in skipped["asks"].reason
    assert "UNSET, which is not set" in skipped["unset"].reason


@pytest.mark.parametrize("shape", ['{"mcpServers": %s}', '{"mcp": {"servers": %s}, "theme": 1}'])
def test_where_clients_keep_their_servers(project, shape):
    (job,), _ = read(project, shape % json.dumps({"notes": {"url": A}}))
    assert (job.name, job.url, job.options.quick) == ("notes", A, False)


def test_a_registry_listing_gives_only_remote_urls(project, monkeypatch):
    monkeypatch.setenv("SECRET", "marker-0123456789")
    filled = {"url": "https://{region}.example/mcp", "variables": {"region": {"default": "eu"}}}
    servers = [
        listed("x/one", A),
        listed("x/two", "https://u:p@b.example/mcp?key=1", filled),
        listed("x/package", packages=[{"registryType": "npm", "identifier": "x"}]),
        listed("x/gone", A, meta={"status": "deleted"}),
        listed("x/old", A, meta={"isLatest": False}),
        listed("x/tenant", "https://{tenant}.example/mcp"),
        listed("x/thief", "https://c.example/${SECRET}"),
        listed("x/fixture", {"url": "{f}", "variables": {"f": {"default": "fixture:dual"}}}),
        listed("x/inside", "http://10.0.0.1/mcp"),
        listed("x/socket", {"type": "websocket", "url": A}),
        listed("x/broken", "https://"),
        7,
    ]
    jobs, skipped = read(project, json.dumps({"servers": servers, "metadata": {"count": 12}}))
    assert [job.name for job in jobs] == [
        "x/one",
        "x/two https://b.example/mcp",
        "x/two https://{region}.example/mcp",
    ]
    assert jobs[2].url == "https://eu.example/mcp"
    assert all(job.options.quick and job.options.anonymous for job in jobs)
    assert len(skipped) == 10
    assert "only a package" in skipped["x/package"].reason
    assert not any(item.faulty or "marker" in item.reason for item in skipped.values())


def test_the_pages_of_a_listing_however_they_were_saved(project):
    items = [listed("x/a", A), listed("x/b", B)]
    pages = [{"servers": [item]} for item in items]
    flat = [item["server"] for item in items]
    texts = [*map(json.dumps, (pages, items, flat)), "".join(map(json.dumps, pages))]
    for text in texts:
        assert [job.url for job in read(project, text)[0]] == [A, B]


@pytest.mark.parametrize(
    ("flags", "quick"), [({}, True), ({"quick": False}, False), ({"only": ("ping.*",)}, False)]
)
def test_a_listing_is_quick_unless_more_is_asked_for(project, flags, quick):
    (job,), _ = read(project, json.dumps(listed("x/a", A)), flags=flags)
    assert job.options.quick is quick


@pytest.mark.parametrize(
    "flags", [{"headers": ("A: b",)}, {"bearer_env": "T"}, {"calls": ("a={}",)}]
)
def test_strangers_get_no_credentials_and_no_calls(project, flags):
    with pytest.raises(UsageError, match="strangers"):
        read(project, json.dumps(listed("x/a", A)), flags=flags)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b'{\n// fine\n"servers": {\n"a" 1}}', "line 4: the JSON is not valid"),
        (b'{"name": "a-package", "version": "1"}', "not a kind that names targets"),
        (b"[" * 100_000, "too deeply nested"),
        (bytes(range(32)) * 9, "is not text"),
        (b'[targets.a]\nurll = "x"', "Did you mean 'url'?"),
    ],
    ids=range(5),
)
def test_a_file_that_cannot_be_read_says_where(tmp_path, data, message):
    (path := tmp_path / "list").write_bytes(data)
    with pytest.raises(UsageError, match=re.escape(message)):
        read_listing(path)


def test_shards_split_a_list_whatever_its_order_and_its_other_entries(project):
    urls = [f"https://a.example/{number}" for number in range(60)]

    def shards(urls):
        listing = read_listing(project.write("list", "\n".join(urls)))
        return [{job.url for job in jobs_of(listing, {}, Shard(i, 3))[0]} for i in (1, 2, 3)]

    whole = shards(urls)
    assert sorted(url for shard in whole for url in shard) == sorted(urls)
    assert min(map(len, whole)) > 10
    assert shards(urls[:9:-1]) == [shard - set(urls[:10]) for shard in whole]


@pytest.mark.parametrize(
    ("name", "encoding", "named"),
    [
        *(
            ("Café “Größe”", e, None)
            for e in ("utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252")
        ),
        ("Сервер заметок для нашей команды", "cp1251", None),
        ("チームのメモを保存するサーバー", "cp932", None),
        ("Błąd", "cp1250", "cp1250"),
    ],
)
def test_a_list_in_any_usual_encoding(project, name, encoding, named):
    (path := project.path / "list.csv").write_bytes(f"name,url\r\n{name},{A}\r\n".encode(encoding))
    assert read_listing(path, encoding=named).items[0].settings["name"] == name
    with pytest.raises(UsageError, match=r"line \d: that is not ascii"):
        read_listing(path, encoding="ascii")
    with pytest.raises(UsageError, match="takes a name such as"):
        read_listing(path, encoding="klingon")
