"""What `exam check` and `exam suggest` make of whole banks, which you bring.

    python benchmarks/public_banks.py [--list] BANK...

Each bank is taken to teach 2026-07-28. A question whose key stands is checked again citing its
first suggestion, and then with the key moved to each distractor. Whether a failed key was right,
and whether a suggestion bears on its question, has to be judged from --list.
"""

import argparse
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

from exam_check import REVISION

from mcpprobe.evidence.root import Root
from mcpprobe.exam.banks import read_bank
from mcpprobe.exam.check import ExamVerdict, check_banks
from mcpprobe.exam.citations.sources import Sources
from mcpprobe.exam.suggest.advice import advise


def events(bank, advice, sources):
    """What happened to one question, each with a detail."""

    def checked(**changes):
        alone = replace(bank, text="", questions=(replace(question, **changes),))
        return check_banks([alone], sources, 36500, revision=REVISION).questions[0]

    def reasons(item):
        return " ".join(finding.message for finding in item.findings if finding.verdict)

    question, lead = advice.question, next(iter(advice.leads), None)
    if lead:
        yield "with a suggestion", lead.suggestion.probe
    if (item := checked()).verdict is ExamVerdict.CONTRADICTED:
        yield "failed, with no citation", reasons(item)
    elif lead and lead.evidence:
        sources.adopt(lead.evidence)
        rationale = f"{question.rationale} {lead.evidence.sentence}"
        item = checked(rationale=rationale)
        yield f"cited: {item.verdict}", reasons(item)
        for key, option in enumerate(question.options) if len(question.keys) == 1 else ():
            if key not in question.keys:
                yield f"moved: {checked(rationale=rationale, keys=(key,)).verdict}", option


def report(paths, sources, listed):
    figures, seen = Counter(), set()
    for bank in (read_bank(path, allow_empty=True) for path in paths):
        figures["unread items"] += len(bank.unread)
        for advice in advise(bank, sources, REVISION):
            question = advice.question
            if question.stem in seen:
                continue
            seen.add(question.stem)
            happened = list(events(bank, advice, sources))
            figures.update(["questions", *(name for name, _ in happened)])
            if listed:
                keys = " | ".join(question.options[key] for key in question.keys)
                print(f"{len(seen)}. {question.stem} [{keys}]")
                print(*(f"    {name} {detail}\n" for name, detail in happened), sep="", end="")
    for name, count in sorted(figures.items()):
        print(f"{name:<28}{count}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("banks", nargs="+", type=Path)
    parser.add_argument("--list", action="store_true", help="show each question and its results")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        report(arguments.banks, Sources(Root(Path(folder))), arguments.list)
