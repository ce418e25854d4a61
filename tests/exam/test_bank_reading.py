"""Every format reads alike, however it was saved, and what cannot be read is refused by line."""

import codecs
import json
import shutil
from pathlib import Path

import pytest

from mcpprobe.errors import UsageError
from mcpprobe.exam.banks import read_bank

from support.running import SHARED, needs_shared

SAMPLES = sorted((Path(__file__).parent / "banks").iterdir())
CONTENT = [
    (
        "Which code answers an unknown method?",
        ("-32600", "-32601", "-32602", "-32603"),
        (1,),
        'JSON-RPC calls it "Method not found", even at a café.',
        (),
    ),
    (
        "[RC] Which headers mirror the body?",
        ("Mcp-Method", "Origin", "Mcp-Name", "Accept"),
        (0, 2),
        "",
        ("RC",),
    ),
    (
        "Where do logs go on stdio?",
        ("On stdout", "In a header", "In the id", "On stderr, as text"),
        (3,),
        "",
        (),
    ),
]
SAVED = {
    "plain": lambda text: text.encode(),
    "bom-crlf": lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16-be-bare": lambda text: text.encode("utf-16-be"),
    "windows-1252": lambda text: text.replace("✅", "(correct)").encode("cp1252"),
    "padded": lambda text: f"\n\n{text}\n\n".encode(),
    "fenced": lambda text: f"```text\n{text}```\n".encode(),
}


@pytest.fixture
def read(tmp_path):
    def read(content, name="bank.txt", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_bank(path, **options)

    return read


def content(bank):
    return [(q.stem, q.options, q.keys, q.rationale, q.labels) for q in bank.questions]


def listed(*keys, name="answer", options=("w", "x", "y", "z")):
    rows = (json.dumps({"question": "Q?", "options": options, name: key}) for key in keys)
    return "[" + ",\n".join(rows) + "]"


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.name)
def test_a_bank_is_known_by_its_content_however_it_was_saved(read, sample, saved):
    assert content(read(SAVED[saved](sample.read_text("utf-8")))) == CONTENT


def test_formats_ids_and_lines():
    assert {
        path.name: (bank.format, [(q.id, q.line, q.end_line) for q in bank.questions])
        for path in SAMPLES
        if (bank := read_bank(path))
    } == {
        "bank.csv": ("csv", [("unknown", 2, 2), ("mirror", 3, 3), ("logs", 4, 4)]),
        "bank.yaml": ("yaml", [("unknown", 3, 7), ("mirror", 9, 13), ("logs", 15, 22)]),
        "exam.md": ("markdown", [("E-1", 6, 14), ("E-2", 16, 24), ("E-3", 26, 32)]),
        "lesson.json": ("json", [("1", 4, 9), ("2", 10, 15), ("3", 16, 20)]),
        "ticks.md": ("markdown", [("1", 1, 8), ("2", 10, 19), ("3", 21, 26)]),
    }


@pytest.mark.parametrize(
    "text",
    [
        "My quiz;;;\n\nQUESTION;a;b;ANSWER\n;;;\nQ?;x, too;y;b\n",
        "sep=;\nStem;Choice 1;Choice 2;Key\nQ?;x, too;y;2\n",
        "prompt\toption_b\toption_a\tcorrect\nQ?\ty\tx, too\tY\n",
        'question,options,answer_index\nQ?,"x, too|y",1\n',
        '[{"Prompt": "Q?", "Choices": {"A": "x, too", "B": "y"}, "correctAnswer": "b"}]',
        '[{"q": "Q?", "answers": [{"text": "x, too"}, {"text": "y", "is_correct": true}]}]',
        '{"parts": [{"questions": [{"stem": "Q?", "a": "x, too", "b": "y", "key": "B) y"}]}]}',
        "base: &b {options: ['x, too', y]}\nquestions:\n- <<: *b\n  stem: Q?\n  answer: y\n",
        "1. Q?\n\n   - [ ] x, too\n   - [x] y\n",
        "---\ntitle: Quiz\n---\n\nQ?\n(a) x, too\n(b) y\nCorrect answer: (b)\n",
        "Q1. Q?\nA. x, too\nB. y\n\n<details>\n<summary>Show</summary>\n\nAnswer: B\n</details>\n",
    ],
)
def test_other_layouts(read, text):
    assert content(read(text)) == [("Q?", ("x, too", "y"), (1,), "", ())]


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        (listed(0, 2), [(0,), (2,)]),
        (listed(4, 2), [(3,), (1,)]),
        (listed(2, name="correct"), [(2,)]),
        (listed(2, name="answer_number"), [(1,)]),
        (listed("b; D", ["w", "y"]), [(1, 3), (0, 2)]),
        (listed(404, options=(400, 404)), [(1,)]),
        (listed("It\u2019s \u201332601", options=("It's -32600", "It's -32601")), [(1,)]),
        (listed("1", options=("2", "3", "1")), [(2,)]),
        (listed(1, name="correct", options=("1", "2")), [(1,)]),
        ("- stem: Q?\n  options: [yes, no, 1.10]\n  answer: no\n", [(1,)]),
    ],
)
def test_keys(read, text, keys):
    assert [q.keys for q in read(text).questions] == keys


NUMBERED = "1. What?\n   A) x ✅\n   B) y\n\n"
GOOD = "**T-1.** Q?\n\nA. x (correct)\nB. y\n\n"
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (listed("A", 2), "line 2: the key '2' may count from 0 or from 1. Write the keys as"),
        (listed(0, 4), "line 2: the key 4 counts from 1, but the key 0 at line 1"),
        (listed(1, 4, name="correct"), "line 2: the key '4' names none of the 4 options"),
        (listed("A", options=("B", "A")), "line 1: the key 'A' may mean option A or B"),
        (listed("x", options=("x", "x")), "line 1: the key 'x' may mean option A or B"),
        (listed("A", None), "line 2: this question has no key"),
        (listed("A")[:-1] + ',\n{"title": "?"}]', "line 2: this question has no text"),
        (listed("A")[:-1] + ',\n"Why?"]', "line 2: this entry is not a question"),
        (listed("A")[:-1] + ",\n]", "this is not valid JSON"),
        ("- stem: a\n  stem: b\n  options: [x, y]\n", "line 2: `stem` appears twice"),
        ("- stem: a\n  options:\n  - b: c\n  - d\n", "line 3: this option is not text"),
        ("questions:\n- stem: a: b\n", "line 2: this is not valid YAML"),
        (BOMB + "questions: [*a40]\n", "aliases expand beyond the limit"),
        ("questions: &q [*q]\n", "names no finished anchor"),
        ("[" * 200 + "]" * 200, "limit of 128 levels"),
        ("[" * 200_000, "limit of 128 levels"),
        ("question,a,b,answer\nQ, then?,x,y,A\n", "line 2: this row has 5 cells under 4"),
        ('question,a,b,answer\n"Q?,x,y,A\n', "line 2: a quoted cell does not end"),
        ("question,a,b,c,answer\nQ?,x,,z,C\n", "line 2: an option is empty"),
        ("question,a,b\nQ?,x,y\n", "line 1: no column holds the key"),
        (GOOD + "**T-2.** Q?\n\nA. x\nB. y\n", "line 6: this question has no key"),
        (GOOD + "**T-2.** Explain.\n", "line 6: this question has no options"),
        (GOOD + "Question 2: Explain.\n", "line 6: this question has no options"),
        (GOOD + "Q?\n\n- x\n- y (correct)\n", "line 9: this key or rationale belongs to no"),
        (GOOD + "Q?\nA. x\nB. y ✅\nD. z\n", "line 9: option D stands where C should"),
        (NUMBERED + "2. A server must:\n   A) x\n   B) y\n", "line 5: this question has no key"),
        (NUMBERED + "2. Which? A) x B) y ✅\n", "line 5: this question has no options"),
        ("Q?\nA) x ✅\nB) y\n\nPick one.\nA) x\nB) y\n", "line 5: this question has no key"),
        (GOOD + "Answer: B\n", "line 6: the key disagrees with the option marked"),
        (GOOD + "```\n" + GOOD, "line 6: this block hides the rest"),
        ("Just notes.\n", "holds no questions"),
        (b"PK\x03\x04", "is not text"),
        ("é\n".encode() + b"\xff", "line 2: that is not "),
    ],
    ids=lambda value: repr(value[-24:]),
)
def test_what_cannot_be_read_is_refused_with_its_place(read, text, message):
    with pytest.raises(UsageError) as refusal:
        read(text)
    assert message in str(refusal.value)
    assert "bank.txt" in str(refusal.value)


def test_a_file_over_the_limit_or_absent_is_refused(read, tmp_path):
    with pytest.raises(UsageError, match="limit of 20 MiB"):
        read(b" " * (20 * 2**20 + 1))
    with pytest.raises(UsageError, match="No such file"):
        read_bank(tmp_path / "absent")
    with pytest.raises(UsageError, match="is a folder"):
        read_bank(tmp_path)


def test_notes_are_accepted_only_when_asked_for(read):
    notes = "# Notes\n\nSteps:\n\na) one\nb) two\n\n- [x] done ✅\n- [ ] next\n"
    assert read(notes, allow_empty=True).questions == ()
    with pytest.raises(UsageError, match="holds no questions"):
        read('{"name": "a package"}', allow_empty=True)


def test_examples_in_code_and_comments_are_no_questions(read):
    bank = read(f"```\n{GOOD}```\n\n<!--\n{GOOD}-->\n\n{GOOD}")
    assert [q.line for q in bank.questions] == [17]


def test_addressing(read):
    bank = read(GOOD + GOOD + GOOD.replace("T-1", "U-22"))
    assert bank.question("u-22").line == 11
    with pytest.raises(UsageError, match="ambiguous: the questions at lines 1, 6"):
        bank.question("T-1")
    with pytest.raises(UsageError, match="Did you mean 'U-22'"):
        bank.question("U-23")
    restarted = read(GOOD.replace("T-1", "Question 1") * 2)
    assert [q.id for q in restarted.questions] == ["1", "2"]


@needs_shared
@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("lesson-json/06-hosts.json", "B C D A B C"),
        ("lesson-json/13-registry.json", "B A C D A A A"),
        ("lesson-json/33-capstone.json", "D A B C D A"),
        ("assessment-json/mock-excerpt.json", "A BC"),
        ("yaml/questions.yaml", "B B B B C C B C B B B B"),
        ("markdown/practice-exam.md", "B B B B B B B B B B"),
        ("markdown/practice-exam-pasted.txt", "B B B B B B B B B B"),
        ("markdown/tick-marked.md", "B B C C C B B B B A"),
    ],
)
def test_real_banks(tmp_path, name, keys):
    bank = read_bank(shutil.copyfile(SHARED / "banks" / name, tmp_path / "bank"))
    assert " ".join("".join("ABCD"[key] for key in q.keys) for q in bank.questions) == keys
    assert {len(q.options) for q in bank.questions} == {4}


@pytest.mark.parametrize(
    "text",
    [
        NUMBERED + "2. Pick one.\n   - [ ] x\n   - [x] y\n",
        "Pick one.\n- [x] x\n- [ ] y\n\nWhich?\n- [ ] x\n- [x] y\n",
    ],
)
def test_a_question_without_a_question_mark_is_known_by_its_neighbours(tmp_path, text):
    (tmp_path / "bank.md").write_text(text)
    assert [question.keys for question in read_bank(tmp_path / "bank.md").questions] == [(0,), (1,)]
