"""Each export is read back by a parser that is neither ours nor that of its writer."""

import csv
import html
import io
import json
import re
import sqlite3
import zipfile
from contextlib import closing
from xml.etree import ElementTree

import pytest

from mcpprobe.exam.banks import read_bank

from support.running import cli

STEM = 'Is `{"id": 1}` a <T> at */* for $5 or $6 -- é, "x" & _meta_ = ~y #z \\n?'
OPTIONS = ["-32600", "%50% a -> b", "1. `a|b`", "[z] *"]
WHY = "So: it's {that}. [mcpprobe:20261225-7c1e9a40d2-9f2c1ab07e33]"
KEYS = [[1], [0, 2]]


@pytest.fixture
def export(tmp_path):
    options = [{"text": OPTIONS[0], "feedback": "Too old."}, *OPTIONS[1:]]
    items = [
        {"id": f"q:{n}", "question": STEM, "options": options, "correct": keys, "explanation": WHY}
        for n, keys in enumerate(KEYS)
    ]
    bank = {"revision": "2026-07-28", "questions": [*items, {"question": "An essay"}]}
    (tmp_path / "bank.json").write_text(json.dumps(bank))

    def export(name, *more):
        done = cli("exam", "export", "bank.json", "--output", name, *more, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        assert "left out 1 item" in done.stderr
        return tmp_path / name

    return export


def shown(markup):
    return html.unescape(re.sub(r"<[^>]*>", "", re.sub("</?code>", "`", markup))).strip()


def test_gift(export):
    from pygiftparser import parser

    def plain(text):
        return shown(re.sub(r"\\(.)", r"\1", text.strip().removeprefix("[html]")))

    questions = parser.parse(export("out.gift").read_text("utf-8")).questions
    assert [plain(q.text) for q in questions] == [STEM, STEM]
    for question, keys in zip(questions, KEYS, strict=True):
        options = question.answer.options
        assert [plain(o.text) for o in options] == OPTIONS
        assert [n for n, o in enumerate(options) if o.percentage > 0] == keys


def test_moodle_xml(export):
    from moodle_xml_parser.parser import parse_file

    questions = parse_file(export("out.xml"))["multichoice"]
    assert [(q.name, q.single) for q in questions] == [("q:0", True), ("q:1", False)]
    for question, keys in zip(questions, KEYS, strict=True):
        assert re.sub("</?code>", "`", question.text_pre_parse) == STEM  # it decodes entities here
        assert shown(question.general_feedback) == WHY
        assert [shown(o.answer) for o in question.options] == OPTIONS
        assert [n for n, o in enumerate(question.options) if o.score_fraction > 0] == keys


def test_qti(export):
    import qti2latex as qti

    with zipfile.ZipFile(export("out.zip")) as package:
        assert "imsmanifest.xml" in package.namelist()
        files = [package.read(name) for name in package.namelist() if name.endswith(".xml")]
    items = [i for f in files for i in qti.findall_anyns(ElementTree.fromstring(f), "item")]
    assert [item.get("title") for item in items] == ["q:0", "q:1"]
    for item, keys in zip(items, KEYS, strict=True):
        assert shown(qti.get_item_stem(item)) == STEM
        assert [shown(text) for _, text in qti.get_choices(item)] == OPTIONS
        texts = [shown(e.text) for e in qti.findall_anyns(item, "mattext")]
        assert {WHY, "Too old."} <= set(texts)
        for conditions in qti.findall_anyns(
            item, "resprocessing"
        ):  # those for feedback give no marks
            conditions[:] = [c for c in conditions if qti.findall_anyns(c, "setvar")]
        right = qti.get_correct_idents(item)
        assert [n for n, (id_, _) in enumerate(qti.get_choices(item)) if id_ in right] == keys


@pytest.mark.parametrize("name", ["out.apkg", "out.tsv"])
def test_anki(export, tmp_path, name):
    if name.endswith("apkg"):
        with zipfile.ZipFile(export(name)) as package:
            collection = package.extract("collection.anki2", tmp_path)
        with closing(sqlite3.connect(collection)) as database:
            notes = [
                row[0].split("\x1f")
                for row in database.execute("select flds from notes order by id")
            ]
    else:
        lines = export(name).read_text("utf-8").splitlines()
        assert lines[:2] == ["#separator:tab", "#html:true"]
        notes = list(csv.reader(lines[3:], "excel-tab"))
    lettered = [f"{letter}. {option}" for letter, option in zip("ABCD", OPTIONS, strict=True)]
    for (front, back, _), keys in zip(notes, KEYS, strict=True):
        assert [shown(line) for line in front.split("<br>")] == [STEM, "", *lettered]
        assert [shown(line) for line in back.split("<br>")] == [
            *(lettered[k] for k in keys),
            "",
            WHY,
            "A: Too old.",
        ]


def test_csv(export):
    rows = list(csv.DictReader(io.StringIO(export("out.csv").read_text("utf-8"))))
    assert [(r["question"], [r[x] for x in "ABCD"], r["answer"], r["rationale"]) for r in rows] == [
        (STEM, OPTIONS, keys, WHY) for keys in ("B", "A, C")
    ]


@pytest.mark.parametrize("name", ["out.gift", "out.xml", "out.csv"])
def test_an_export_is_a_bank_again(export, tmp_path, name):
    banks = [read_bank(export(name)), read_bank(tmp_path / "bank.json")]
    again, first = (
        [(q.id, q.stem, q.options, q.keys, q.rationale, q.feedback) for q in b.questions]
        for b in banks
    )
    assert again == first
    assert banks[0].revision == (None if name == "out.csv" else "2026-07-28")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "Give --format"),
        (("--format", "qti"), "Give --output"),
        (("--format", "gift", "--output", "x.xml"), "End the name in .gift"),
        (("--format", "csv", "--output", "bank.json", "--force"), "the bank itself"),
        (("--output", "out.csv"), "--force"),
    ],
)
def test_refusals(export, tmp_path, arguments, message):
    export("out.csv")
    refused = cli("exam", "export", "bank.json", *arguments, cwd=tmp_path)
    assert refused.returncode == 2
    assert message in " ".join(refused.stderr.split())
