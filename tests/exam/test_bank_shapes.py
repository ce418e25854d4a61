"""The shapes that people publish are read whole, and can be cited in place."""

import json
from pathlib import Path

import pytest

from mcpprobe.errors import UsageError
from mcpprobe.exam.banks import ReadOptions, add_to_rationales, edit_rationale, read_bank, save

from support.running import cli

SHAPES = Path(__file__).with_name("shapes")
WHY = ["An absent resource counts as bad params.", "That code names the unsupported version."]
SEEN = 'It\'s "seen": a|b <c> & {x=1} #2. [mcpprobe:1-2]'
ASKED = "**1.** Q?\n\n- A. x\n- B. y\n\n"
ITEM = {"question": "Q?", "options": ["x", "y"], "answer": "B"}


@pytest.fixture
def read(tmp_path):
    def read(text, name="bank.md", **options):
        if not isinstance(text, str):
            text, name = json.dumps(text, indent=1), "bank.json"
        (tmp_path / name).write_text(text, "utf-8")
        return read_bank(tmp_path / name, options=ReadOptions(**options))

    return read


def check_editable(bank):
    cited = add_to_rationales(bank, {q.id: SEEN for q in bank.questions})
    for before, after in zip(bank.questions, cited.questions, strict=True):
        assert after.rationale.replace(SEEN, "").split() == before.rationale.split()
        moved = edit_rationale(cited, after.id, "Later.", replacing=SEEN)
        assert (
            moved.question(after.id).rationale
            == after.rationale.replace(SEEN, "Later.")
            != after.rationale
        )


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "path",
    [p for p in sorted(SHAPES.iterdir()) if p.suffix not in (".csv", ".txt")],
    ids=lambda p: p.name,
)
def test_published_shapes(read, path, newline):
    keys_from = 1 if path.stem == "one-based-correct" else None
    bank = read(path.read_text("utf-8").replace("\n", newline), path.name, keys_from=keys_from)
    assert [q.options[q.keys[0]][-6:] for q in bank.questions] == ["-32602", "-32022"]
    assert [q.rationale for q in bank.questions] == (["", ""] if "tick" in path.name else WHY)
    assert all("In 2026-07-28, which error code" in q.stem for q in bank.questions)
    assert bank.unread == ()
    check_editable(bank)


@pytest.mark.parametrize(
    "below",
    [
        "Answer: B. One. Two.",
        "**Answer:** B) y \u2014 One. Two.",
        "**Correct answer: B**\nOne.\nTwo.",
        "> **Answer: B.** One.\n> Two.",
        "> **Answer:** B\n>\n> One.\n>\n> Two.",
        "The correct answer is B. One. Two.",
        "Answer: B\n\n**Why:** One.\n\nTwo.",
        "Answer: B. Explanation: One. Two.",
        "✅ **Answer: B** - One.\n\nExplanation: Two.",
        "Answer: B\n\nExplanation: One.\n\nTwo.\n\n---\n\nNot this.",
        '??? question "Show"\n\n    The correct answer is **B**. One.\n\n    Two.\n\nNot this',
        "<details><summary>Answer</summary>B. One. Two.</details>",
        "<details>\n<summary>Answer</summary>\n\n**B) y**\n\nOne.\n\nTwo.\n</details>",
        "<details>\n<summary>Answer: B</summary>\nOne. Two.\n</details>",
        ":::details Answer\nB \u2014 One. Two.\n:::",
        "> [!TIP]\n> B. One. Two.",
        '??? note "Answer: B"\n    One. Two.',
        "Ans: (B)\nSolution: One. Two.",
        "Correct option: B\nReason: One. Two.",
        "**Answer:** B\\\n**Why:** One. Two.",
        "### Answer\n\nB\n\n### Explanation\n\nOne. Two.",
        "## Answer key\n\n1. **B** \u2014 One. Two.",
        "## Answers\n\n**Q1: B.** One.\nTwo.",
        "## Answers\n\n### Question 1\n\n**Answer:** B\n\n**Explanation:** One. Two.",
        "## Key\n\n| Q | Domain | Answer | Why |\n|-|-|-|-|\n| Q1 | D2 | **B** | One. Two. |",
    ],
)
def test_a_key_and_all_of_its_rationale(read, below):
    bank = read(f"{ASKED}{below}\n")
    assert [(q.stem, q.keys, q.rationale) for q in bank.questions] == [("Q?", (1,), "One. Two.")]
    assert bank.unread == ()
    check_editable(bank)


@pytest.mark.parametrize(
    "key",
    [
        "1-B 2-A",
        "1. B\n2. A",
        "Answers: 1) B, 2) A",
        "<details><summary>Key</summary>\n\n1. B\n2. A\n\n</details>",
        "| Q | A | Q | A |\n|-|-|-|-|\n| 1 | B | 2 | A |",
    ],
)
def test_bare_keys_at_the_end(read, key):
    bank = read(f"{ASKED}{ASKED.replace('1', '2')}## Key\n\n{key}\n")
    assert [q.keys for q in bank.questions] == [(1,), (0,)]
    check_editable(bank)


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("1. Q?\nA: x\nB: y\nAnswer: B", "b.md"),
        ("1. Q?\nOption A: x\nOption B: y\nAnswer: B", "b.md"),
        ("1. Q?\n\nA) x\\\nB) y\n\nAnswer: B", "b.md"),
        ("## Question 1\n\nQ?\n\n1. x\n2. y\n\nAnswer: 2", "b.md"),
        ("## Question 1\n\nQ?\n\n- x\n- y\n\nAnswer: y", "b.md"),
        ("1. Q?\n   - A) x\n   - **B) y**", "b.md"),
        ("1. Q?\n   - **A) x**\n   - B) y\n\nAnswer: B", "b.md"),
        ("1. Q?\na) x\n*b) y", "b.txt"),
        ("1. Q?\na. x\nb. y ← correct", "b.md"),
        ("Q1. Q?\n\n- [ ] A. x\n- [x] B. y", "b.md"),
        ([{**ITEM, "options": ["A. x", "B. y"], "answer": "B. y"}], ""),
        ([{**ITEM, "options": {"A": "A) x", "B": "B) y"}}], ""),
        ([{"it": {"q": "D?", "o": ["1", "2"]}, "en": {"q": "Q?", "o": ["x", "y"]}, "c": 1}], ""),
        (
            "// Mine\nconst BANK = [\n{question: 'Q?', options: ['x', 'y'], answer: 'B'},\n];",
            "b.js",
        ),
    ],
)
def test_options_and_their_marks(read, text, name):
    bank = read(text, name)
    assert [(q.stem, q.options, q.keys) for q in bank.questions] == [("Q?", ("x", "y"), (1,))]
    assert (bank.unread, bank.unread_fields) == ((), ())
    check_editable(bank)


def test_a_folded_table_of_answers_is_not_the_last_questions_own(read):
    table = "| Q | Correct | Why |\n|-|-|-|\n| **1** | **B** | One. |\n| 2 | A | Two. |"
    folded = f"<details><summary>Answers</summary>\n\n{table}\n\n</details>\n"
    bank = read(ASKED + ASKED.replace("1", "2") + folded)
    assert [(q.keys, q.rationale) for q in bank.questions] == [((1,), "One."), ((0,), "Two.")]


def test_remarks_on_each_option_and_code_belong_to_the_rationale(read):
    why = "Explanation: So:\n\n```\na b\n```\n\n- A. is old.\n- B. is new.\n\n"
    bank = read(f"{ASKED}Answer: B\n\n{why}{ASKED.replace('1', '2')}Answer: A and B\n")
    assert [(q.keys, q.rationale) for q in bank.questions] == [
        ((1,), "So: ``` a b ``` - A. is old. - B. is new."),
        ((0, 1), ""),
    ]
    check_editable(bank)


@pytest.mark.parametrize(
    ("text", "name", "stem"),
    [
        (f"**Scenario:** S.\n\n{ASKED}Answer: B", "b.md", "**Scenario:** S. Q?"),
        ("### Question 1\n\nS.\n\nQuestion: Q?\nA. x\nB. y ✅", "b.md", "S. Question: Q?"),
        ("### A title\n\nS.\n\nQ?\nA. x\nB. y ✅", "b.md", "S. Q?"),
        ("3. S:\n\n1. a\n2. b\n\nQ?\nA. x\nB. y ✅", "b.md", "S: 1. a 2. b Q?"),
        ([{"context": "S.", **ITEM, "code": "f()"}], "", "S. Q? f()"),
        ({"cases": [{"scenario": "S.", "questions": [ITEM]}]}, "", "S. Q?"),
        ("scenario,question,a,b,answer\nS.,Q?,x,y,B", "b.csv", "S. Q?"),
        ("1. Q?\n\n- x\n- y (correct)", "b.md", "Q?"),
        ("## Q1. Q?\n- x\n- ✅ y", "b.md", "Q?"),
        ("Question 1: Q?\n* x\n* y\n\nAnswer: y", "b.md", "Q?"),
        (
            "### 1. See\n\n```\nf()\n```\n\nQuestion: Q?\nA. x\nB. y ✅",
            "b.md",
            "See ``` f() ``` Question: Q?",
        ),
        ("```\nf()\n```\n\nQuestion: Q?\nA. x\nB. y ✅", "b.md", "``` f() ``` Question: Q?"),
        ("The {~x =y} is it.", "b.gift", "The _____ is it."),
    ],
)
def test_all_of_a_stem(read, text, name, stem):
    assert [(q.stem, q.keys) for q in read(text, name).questions] == [(stem, (1,))]


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ([{**ITEM, "explanation": "One.", "why_others_wrong": {"A": "Two."}}], ""),
        ([{**ITEM, "explanation": ["One.", "Two."]}], ""),
        ([{"q": "Q?", "a": ["x", "y"], "c": 1, "e": "One. Two."}], ""),
        (
            [
                {
                    "question_it": "D?",
                    "question_en": "Q?",
                    "options": {"it": [1, 2], "en": ["x", "y"]},
                    "answer": "y",
                    "why": "One. Two.",
                }
            ],
            "",
        ),
        (
            "// mine\n[{question: 'Q?', options: ['x', 'y'], answer: 'B', why: 'One. Two.',},]",
            "b.json5",
        ),
        (
            "| Question | A | B | Answer | Why |\n|-|-|-|-|-|\n| Q? | x | y | B | One. Two. |",
            "b.md",
        ),
        (
            "<Quiz question=\"Q?\" choices={[{text: 'x'}, "
            "{text: 'y', correct: true, explain: 'One. Two.'}]} />",
            "b.mdx",
        ),
        ("// c\n$CATEGORY: a\n\n[html]<p>Q?</p>{~x#No. =y#<p>One.</p><p>Two.</p>}", "b.gift"),
        (
            '<quiz><question type="category"/><question type="multichoice">'
            '<questiontext format="html"><text>&lt;p&gt;Q?&lt;/p&gt;</text></questiontext>'
            "<generalfeedback><text><![CDATA[<p>One.&nbsp;<b>Two.</b></p>]]></text>"
            "</generalfeedback><answer><text>x</text></answer>"
            '<answer fraction="100"><text>y</text></answer></question></quiz>',
            "b.xml",
        ),
    ],
)
def test_relatives(read, text, name):
    bank = read(text, name)
    found = [(q.stem, q.options, q.keys, q.rationale) for q in bank.questions]
    assert found == [("Q?", ("x", "y"), (1,), "One. Two.")]
    check_editable(bank)


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ([{"question": "Q?", "answer": False}], ""),
        ("**1.** Q?\n\nAnswer: False. So.", "b.md"),
        ("Q? {F}", "b.gift"),
    ],
)
def test_true_or_false(read, text, name):
    assert [(q.options, q.keys) for q in read(text, name).questions] == [(("True", "False"), (1,))]


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (
            "\n".join(map(json.dumps, [ITEM, {"question": "Essay", "answer": "Any."}, ITEM])),
            "b.jsonl",
        ),
        ('question,a,b,answer\nQ?,x,y,B\n"Q?,x,y,B\n"Q?",x,y,B\n', "b.csv"),
        ([ITEM, {"options": [{"text": "x", "correct": c} for c in (True, False)]}, ITEM], ""),
        ("Q? {~x =y}\n\nEssay {}\n\nQ? {~x =y}", "b.gift"),
        ("Q?\nA. x\nB. y ✅\n\nQ?\nA. x\nB. y\n\nQ?\nA. x\nB. y ✅", "b.md"),
    ],
)
def test_an_unreadable_item_keeps_its_position_and_stops_no_other(read, text, name):
    bank = read(text, name)
    assert ([q.id for q in bank.questions], [item.id for item in bank.unread]) == (
        ["1", "3"],
        ["2"],
    )
    with pytest.raises(UsageError, match=f"line {bank.unread[0].line}: "):
        bank.question("2")
    check_editable(bank)


def test_a_key_past_the_last_option_puts_the_whole_bank_in_doubt(read):
    items = [{"question": "Q?", "options": ["x", "y"], "correct": n} for n in (1, 2)]
    with pytest.raises(UsageError, match="--keys-from 1"):
        read(items)
    assert [q.keys for q in read(items, keys_from=1).questions] == [(0,), (1,)]


def test_fields_are_named_and_unread_text_is_told_of(read, tmp_path):
    picks = [{"say": "x"}, {"say": "y", "ok": True}]
    items = [{"body": {"ask": "Q?"}, "picks": picks, "porque": "So.", "aside": "a b c d e f g"}]
    (tmp_path / "odd.json").write_text(json.dumps(items))
    command = ["exam", "export", "odd.json", "--format", "csv"]
    assert "--field" in cli(*command, cwd=tmp_path).stderr
    for field in ("stem=body.ask", "options=picks.say", "key=picks.ok", "rationale=porque"):
        command += ["--field", field]
    done = cli(*command, cwd=tmp_path)
    assert done.stdout.splitlines()[1] == "1,Q?,x,y,B,So.,"
    assert "'aside'" in done.stderr
    assert "id=absent" in cli(*command, "--field", "id=absent", cwd=tmp_path).stderr
    assert "PART=NAME" in cli(*command, "--field", "body", cwd=tmp_path).stderr


@pytest.mark.parametrize(
    ("text", "name", "revision"),
    [
        ({"meta": {"protocolVersion": "2026-07-28"}, "questions": [ITEM]}, "", "2026-07-28"),
        ({"version": "2026-03-01", "questions": [{**ITEM, "revision": "2025-06-18"}]}, "", None),
        ({"title": "From 2025-11-25 to 2026-07-28", "questions": [ITEM]}, "", None),
        (f"---\nspec_version: 2025-11-25\n---\n{ASKED}Answer: B", "b.md", "2025-11-25"),
        (f"# MCP 2025-06-18 drill\n\n{ASKED}Answer: B", "b.md", "2025-06-18"),
    ],
)
def test_the_banks_own_revision(read, text, name, revision):
    assert read(text, name).revision == revision


def test_a_code_page_is_detected_and_kept(tmp_path):
    path = tmp_path / "bank.csv"
    path.write_bytes((SHAPES / "cyrillic-1251.csv").read_bytes())
    save(edit_rationale(read_bank(path), "вопрос-1", "Да."))
    assert "Такого метода нет. Да." in path.read_text("cp1251")
    assert read_bank(path, options=ReadOptions("koi8-r")).questions[0].id != "вопрос-1"


def test_aiken_is_read_and_never_edited():
    bank = read_bank(SHAPES / "aiken.txt")
    assert [q.keys for q in bank.questions] == [(1,), (2,)]
    with pytest.raises(UsageError, match=r"exam export .* --format gift"):
        edit_rationale(bank, "1", "New.")


@pytest.mark.parametrize(
    ("text", "rationale"),
    [
        ("### 1. Which code?\n\n```\na) -32600\nb) -32601\n```\n\n**Answer:** b\n", ""),
        ("1. Which code?\n   A) -32600  B) -32601\n   Answer: B\n   Explanation: So.\n", "So."),
        ("1. Which code?\n   (a) -32600 (b) -32601 (correct)\n", ""),
        ("Q1. Which code?\n\nA. -32600\nB. -32601\n\n✅ **B** - So.\n", "So."),
        ("Q1. Which code?\n\nA. -32600\nB. -32601\n\n→ **B**. So.\n", "So."),
        ("## Which code?\n\n- [ ] -32600\n- [x] -32601\n\nIt is so.\n\n## More\n", "It is so."),
        (
            '<Quiz questions={[{question: "Which code?", options: ["-32600", "-32601"],\n'
            '  answer: "B", explanation: "So."}]} />\n',
            "So.",
        ),
    ],
)
def test_further_layouts_are_read_and_edited(tmp_path, text, rationale):
    path = tmp_path / "bank.md"
    path.write_text(text, "utf-8")
    bank = read_bank(path)
    (found,) = bank.questions
    assert (found.stem, found.options, found.keys) == ("Which code?", ("-32600", "-32601"), (1,))
    assert (found.rationale, bank.unread) == (rationale, ())
    (edited,) = edit_rationale(bank, found.id, "Seen.").questions
    assert edited.rationale == f"{rationale} Seen.".strip()


def test_a_heading_that_asks_stays_in_the_stem_and_an_option_may_be_code(tmp_path):
    path = tmp_path / "bank.md"
    options = "a)\n\n```\nfirst\n```\n\nb)\n\n```\nsecond\n```\n"
    path.write_text(f"### Which one?\n\nThink of ids.\n\n{options}\nAnswer: b\n", "utf-8")
    (found,) = read_bank(path).questions
    assert (found.stem, found.keys) == ("Which one? Think of ids.", (1,))
    assert "second" in found.options[1]
