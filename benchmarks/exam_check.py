"""How often `exam check` catches a wrong or outdated key, and how often it fails a right one.

    python benchmarks/exam_check.py [--misses] [SET.tsv ...]

Each row is a question for 2026-07-28. Its label is the probe that it cites, or `outdated`, or
`current`. A cited question is checked with its key, and with the key moved to each distractor: with
its rationale, with none, and with one that repeats the wrong key. It is also checked citing each
probe that is suggested for it. The questions and their labels were written by a model.

Tune on tuning.tsv. Once a held-out question has led to a change, move its set there and write a new
one.
"""

import argparse
import csv
import tempfile
from collections import defaultdict
from pathlib import Path

from mcpprobe.evidence.root import Root
from mcpprobe.exam.banks import Bank, Question
from mcpprobe.exam.check import ExamVerdict, check_banks
from mcpprobe.exam.citations.sources import Sources
from mcpprobe.exam.matching.stems import revisions_named
from mcpprobe.exam.suggest import suggest

SETS = Path(__file__).with_name("exam_questions")
REVISION = "2026-07-28"


def rows_of(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))


def trials(row, sources):
    """The figure that each counts for, whether it happened, whether it should, and the item."""
    options = (row["key"], *row["distractors"].split(" | "))

    def checked(key, rationale):
        question = Question("1", 1, 1, row["stem"], options, (key,), rationale)
        bank = Bank(Path("bank"), "json", "", (question,))
        return check_banks([bank], sources, 36500, revision=REVISION).questions[0]

    if row["label"] in ("outdated", "current"):
        item = checked(0, row["rationale"])
        if row["label"] == "outdated":
            yield "outdated keys caught", item.verdict is ExamVerdict.CONTRADICTED, True, item
        else:
            yield "current questions with any finding", bool(item.findings), False, item
        return
    cited = sources.best(row["label"], (revisions_named(row["stem"]) or [REVISION])[-1])
    sources.adopt(cited)
    for found in suggest(row["stem"], options[:1], row["rationale"], REVISION):
        if other := sources.observed(found.probe, found.revision):
            sources.adopt(other)
            item = checked(0, f"{row['rationale']} {other.sentence}")
            failed = item.verdict is ExamVerdict.CONTRADICTED
            yield "right keys failed, citing a suggestion", failed, False, item
    for key in range(1, len(options)):
        item = checked(key, f"{options[key]}. {cited.sentence}")
        caught = item.verdict is ExamVerdict.CONTRADICTED
        yield "moved keys caught, rationale moved too", caught, None, item
    for how, rationale in (("", row["rationale"]), (", no rationale", "")):
        rationale = f"{rationale} {cited.sentence}"
        item = checked(0, rationale)
        yield f"right keys failed{how}", item.verdict is ExamVerdict.CONTRADICTED, False, item
        yield f"right keys corroborated{how}", item.verdict is ExamVerdict.CORROBORATED, None, item
        for key in range(1, len(options)):
            item = checked(key, rationale)
            yield f"moved keys caught{how}", item.verdict is ExamVerdict.CONTRADICTED, True, item
            yield (
                f"moved keys corroborated{how}",
                item.verdict is ExamVerdict.CORROBORATED,
                False,
                item,
            )


def report(path, sources, misses):
    figures = defaultdict(list)
    for row in rows_of(path):
        wrong = {}
        for figure, happened, wanted, item in trials(row, sources):
            figures[figure].append(happened)
            if wanted not in (None, happened):
                wrong.setdefault(figure, []).append([finding.code for finding in item.findings])
        if misses and wrong:
            print(f"{row['label']}: {row['stem']} [{row['key']}]\n    {wrong}")
    print(path.name)
    for figure, outcomes in figures.items():
        hits, total = sum(outcomes), len(outcomes)
        print(f"  {figure:<42}{hits} of {total} ({hits / total:.0%})")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sets", nargs="*", type=Path, default=sorted(SETS.glob("*.tsv")))
    parser.add_argument("--misses", action="store_true", help="list the questions that it missed")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for chosen in arguments.sets:
            report(chosen, Sources(Root(Path(folder))), arguments.misses)
