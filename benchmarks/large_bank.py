"""Checks a bank of 5,000 questions, as a whole process. Exits with 1 if it takes too long."""

import json
import tempfile
from itertools import cycle, islice
from pathlib import Path

from exam_check import REVISION, SETS, rows_of
from measuring import MCPPROBE, Targets, measured

from mcpprobe.evidence.root import Root
from mcpprobe.exam.citations.sources import Sources
from mcpprobe.probes.catalogue import catalogue

QUESTIONS = 5000


def questions(sources):
    """Each stem, option and rationale is made unique, so that no cache of texts can help."""
    for number, row in enumerate(islice(cycle(rows_of(SETS / "tuning.tsv")), QUESTIONS)):
        rationale = f"{row['rationale']} See lesson L{number}."
        if row["label"] in catalogue() and (cited := sources.observed(row["label"], REVISION)):
            sources.adopt(cited)
            rationale += f" {cited.sentence}"
        options = [row["key"], *row["distractors"].split(" | ")]
        yield {
            "id": f"q{number}",
            "question": f"Team T{number} is reviewing its deployment. {row['stem']}",
            "options": [f"{option} (T{number})" for option in options],
            "answer": "A",
            "explanation": rationale,
        }


if __name__ == "__main__":
    targets = Targets()
    with tempfile.TemporaryDirectory() as name:
        bank = {"questions": list(questions(Sources(Root(Path(name)))))}
        Path(name, "bank.json").write_text(json.dumps(bank, indent=2), "utf-8")
        command = [*MCPPROBE, "exam", "check", "bank.json", "--revision", REVISION]
        cost = measured(command, name)
    summary = cost.output[cost.output.rindex(f"{QUESTIONS:,} questions") :]
    detail = f"{cost.mib:.0f} MiB. {' '.join(summary.split())}"
    targets.at_most("exam check, CPU seconds", cost.cpu_seconds, 20, detail)
    targets.finish()
