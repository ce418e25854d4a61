"""An edit changes one rationale and no other byte, or is refused."""

import codecs
import csv
import io
import json
import shutil
from pathlib import Path

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from mcpprobe.errors import UsageError
from mcpprobe.exam.banks import diff, edit_rationale, read_bank, replace_text, save

from support.running import SHARED, needs_shared

SAMPLES = sorted((Path(__file__).parent / "banks").iterdir())
TOKEN = "[mcpprobe:20261225-7c1e9a40d2-9f2c1ab07e33]"
SEEN = f'On a day, a server - it\'s "ours" - answered: error -32601; that is # 1 of them. {TOKEN}'
YAML = "- stem: Q é 🙂?\n  options: [x, y]\n  answer: x\n"


@pytest.fixture
def bank_of(tmp_path):
    def bank_of(content, **options):
        path = tmp_path / "bank.txt"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_bank(path, **options)

    return bank_of


def only_adds(before, after):
    rest = iter(after)
    return all(character in rest for character in before)


def check_round_trip(bank):
    for question in bank.questions:
        cited = edit_rationale(bank, question.id, SEEN)
        assert cited.question(question.id).rationale == f"{question.rationale} {SEEN}".strip()
        assert TOKEN in cited.text
        assert only_adds(bank.text, cited.text)
        moved = edit_rationale(cited, question.id, "Later.", replacing=SEEN)
        assert moved.question(question.id).rationale == f"{question.rationale} Later.".strip()
        if question.rationale and bank.format != "yaml":
            assert edit_rationale(cited, question.id, "", replacing=SEEN).text == bank.text


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.name)
@pytest.mark.parametrize(
    ("bom", "encoding", "newline"),
    [(b"", "utf-8", "\n"), (codecs.BOM_UTF8, "utf-8", "\r\n"), (b"\xfe\xff", "utf-16-be", "\r\n")],
)
def test_an_edit_keeps_encoding_and_line_ends(bank_of, sample, bom, encoding, newline):
    bank = bank_of(bom + sample.read_text("utf-8").replace("\n", newline).encode(encoding))
    check_round_trip(bank)
    for question in bank.questions:
        bank = edit_rationale(bank, question.id, SEEN)
    save(bank)
    assert bank.path.read_bytes() == bom + bank.text.encode(encoding)
    assert bank.text.count("\n") == bank.text.count(newline)
    assert read_bank(bank.path) == bank


@pytest.mark.slow
@needs_shared
def test_every_question_of_the_real_banks_can_be_edited(tmp_path):
    paths = [p for p in (SHARED / "banks").glob("*/*") if p.parent.name != "licences"]
    assert len(paths) >= 8
    for path in paths:
        check_round_trip(read_bank(shutil.copyfile(path, tmp_path / path.name)))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("  rationale: Old.  # why\n", "  rationale: Old. It's new.  # why\n"),
        ("  rationale: 'Old.'\n", "  rationale: 'Old. It''s new.'\n"),
        ('  rationale: &a "\\u00e9\\n"\n', '  rationale: &a "\\u00e9 It\'s new.\\n"\n'),
        ("  rationale: |  # why\n    Old.\n\n", "  rationale: |  # why\n    Old. It's new.\n\n"),
        ("  rationale: >\n", "  rationale: >\n             It's new.\n"),
        ("  rationale: ~\n", '  rationale: "It\'s new."\n'),
        ("  rationale: # later\n", '  rationale: "It\'s new." # later\n'),
        ("  note: |\n    n\n# end", '  note: |\n    n\n  rationale: "It\'s new."\n# end'),
    ],
)
def test_yaml_keeps_its_style(bank_of, before, after):
    assert edit_rationale(bank_of(YAML + before), "1", "It's new.").text == YAML + after


def test_a_plain_yaml_string_is_quoted_only_when_it_must_be(bank_of):
    edited = edit_rationale(bank_of(YAML + '  rationale: A "b"  # c\n'), "1", "d: e")
    assert edited.text == YAML + '  rationale: "A \\"b\\" d: e"  # c\n'


@settings(max_examples=60, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    texts=st.lists(st.text("ab \n\"'\\:#,;é🙂-[", max_size=60), min_size=2, max_size=2),
    style=st.sampled_from(["json", "csv", "", '"', "'", "|", ">"]),
)
def test_other_parsers_read_the_edit_alike(bank_of, texts, style):
    old, new = texts
    row = {"question": "Q?", "a": "x", "b": "y", "answer": "A", "rationale": old}
    if style == "json":
        text, load = json.dumps([row]), json.loads
    elif style == "csv":
        file = io.StringIO()
        csv.writer(file).writerows([row, row.values()])
        text, load = file.getvalue(), lambda text: list(csv.DictReader(io.StringIO(text)))
    else:
        field = yaml.safe_dump([{"rationale": old}], default_style=style or None, width=45)
        text, load = f"{YAML} {field[1:]}", yaml.safe_load
    edited = edit_rationale(bank_of(text), "1", new)
    assert load(edited.text)[0]["rationale"].split() == f"{old} {new}".split()


def test_a_missing_column_is_added_to_every_row(bank_of):
    bank = bank_of("question;a;b;answer\r\nQ?;x;y;A\r\nR?;x;y;B")
    assert edit_rationale(bank, "2", "New.").text == (
        'question;a;b;answer;rationale\r\nQ?;x;y;A;\r\nR?;x;y;B;"New."'
    )


def test_wrapped_text_is_wrapped_like_its_neighbours(bank_of):
    wrapped, unwrapped = (read_bank(SAMPLES[0].with_name(n)) for n in ("exam.md", "ticks.md"))
    for id_ in ("E-1", "E-2", "E-3"):
        wrapped = edit_rationale(wrapped, id_, SEEN)
    assert max(map(len, wrapped.text.splitlines())) <= 64
    assert not any(line.startswith(("- it", "# 1")) for line in wrapped.text.splitlines())
    assert f"\n\n**Explanation:** {SEEN}\n" in edit_rationale(unwrapped, "3", SEEN).text


def test_a_quoted_rationale_stays_in_its_quote(bank_of):
    quote = "> Rationale: this one is wrapped by hand at fifty\n> columns or so.\n"
    bank = bank_of(f"Q?\nA. x ✅\nB. y\n\n{quote}")
    check_round_trip(bank)
    assert all(x.startswith("> ") for x in edit_rationale(bank, "1", SEEN).text.splitlines()[4:])


def test_an_edit_that_would_change_more_is_refused(bank_of):
    shared = bank_of(f"{YAML}  rationale: &r Same.\n{YAML}  rationale: *r\n")
    with pytest.raises(UsageError, match=r"line 1: .* cannot be edited without changing"):
        edit_rationale(shared, "1", "New.")
    with pytest.raises(UsageError, match=r"line 5: .* is not a string of its own"):
        edit_rationale(shared, "2", "New.")
    with pytest.raises(UsageError, match="does not hold 'Other'"):
        edit_rationale(shared, "1", "New.", replacing="Other")
    with pytest.raises(UsageError, match="cp1252, which has no '世'"):
        edit_rationale(bank_of("question,a,b,key\né?,x,y,A".encode("cp1252")), "1", "世")


def test_a_citation_in_prose_is_replaced_however_it_is_wrapped(bank_of):
    question = "Q?\nA. x ✅\nB. y\n\nRationale: Seen on Monday.\n\n"
    bank = bank_of(question + "- A note. Seen\n  on Monday. More.\n")
    edited = replace_text(bank, "Seen on Monday.", "Seen since.")
    assert edited.text == question + "- A note. Seen since. More.\n"
    with pytest.raises(UsageError, match=r"does not hold 'Seen on Monday\.'"):
        replace_text(edited, "Seen on Monday.", "Seen since.")


def test_saving_follows_a_link_and_keeps_the_mode(bank_of, tmp_path):
    path = bank_of(YAML).path
    path.chmod(0o640)
    link = tmp_path / "link"
    link.symlink_to(path)
    save(edit_rationale(read_bank(link), "1", "New."))
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o640
    assert read_bank(path).question("1").rationale == "New."
    assert sorted(tmp_path.iterdir()) == [path, link]


def test_saving_many_banks_leaves_at_most_one_lock_file(tmp_path, monkeypatch):
    temporary = tmp_path / "temporary"
    temporary.mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(temporary))
    for name in ("a.yaml", "b.yaml", "c.yaml"):
        (tmp_path / name).write_text(YAML, "utf-8")
        save(edit_rationale(read_bank(tmp_path / name), "1", "New."))
    assert len(list(temporary.iterdir())) <= 1


def test_saving_loses_nothing(bank_of, tmp_path, monkeypatch):
    edited = edit_rationale(bank_of(YAML), "1", "New.")

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(UsageError, match="No space left"):
        save(edited)
    assert [path.read_text("utf-8") for path in tmp_path.iterdir()] == [YAML]
    edited.path.write_text(YAML + "# mine\n", "utf-8")
    with pytest.raises(UsageError, match="changed since it was read"):
        save(edited)
    edited.path.chmod(0o444)
    with pytest.raises(UsageError, match="read-only"):
        save(edited)
    assert edited.path.read_text("utf-8").endswith("# mine\n")


def test_diff(bank_of):
    bank = bank_of(YAML + "  rationale: Old.")
    assert diff(bank, bank) == ""
    assert diff(bank, edit_rationale(bank, "1", "New.")).splitlines()[-4:] == [
        "-  rationale: Old.",
        "\\ No newline at end of file",
        "+  rationale: Old. New.",
        "\\ No newline at end of file",
    ]
