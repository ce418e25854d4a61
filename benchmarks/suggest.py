"""How often `exam suggest` has a labelled probe among its three, and how often it keeps silent.

    python benchmarks/suggest.py [--misses] [SET.tsv ...]

A set has a row for each question: the acceptable probes ("-" for none), the stem and the key.
The questions and their labels were written by a model.
"""

import argparse
import csv
from dataclasses import dataclass
from pathlib import Path

from mcpprobe.exam.matching.rules import bears_on
from mcpprobe.exam.suggest import suggest
from mcpprobe.probes.catalogue import catalogue

SETS = Path(__file__).with_name("suggest_questions")


@dataclass(frozen=True)
class Trial:
    stem: str
    key: str
    acceptable: list[str]
    suggested: list[str]

    @property
    def right(self) -> bool:
        if not self.acceptable:
            return not self.suggested
        return any(probe in self.acceptable for probe in self.suggested)


def trials(path: Path) -> list[Trial]:
    with path.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
    found = []
    for row in rows:
        acceptable = [probe for probe in row["probes"].split() if probe != "-"]
        if unknown := set(acceptable) - set(catalogue()):
            raise SystemExit(f"{path} names probes that do not exist: {sorted(unknown)}")
        suggested = [suggestion.probe for suggestion in suggest(row["stem"], [row["key"]])]
        found.append(Trial(row["stem"], row["key"], acceptable, suggested))
    return found


def share(outcomes: list[bool]) -> str:
    return f"{sum(outcomes)} of {len(outcomes)} ({sum(outcomes) / max(len(outcomes), 1):.0%})"


def report(path: Path, misses: bool) -> None:
    tried = trials(path)
    observable = [trial for trial in tried if trial.acceptable]
    cited = sorted({probe for trial in observable for probe in trial.acceptable})[::10]
    figures = {
        "a labelled probe in the top three": [trial.right for trial in observable],
        "a labelled probe first": [t.right and t.suggested[0] in t.acceptable for t in observable],
        "observable, with no suggestion": [not trial.suggested for trial in observable],
        "unobservable, with no suggestion": [t.right for t in tried if not t.acceptable],
        "labelled probes taken as related": [
            bears_on(probe, trial.stem, [trial.key])
            for trial in observable
            for probe in trial.acceptable
        ],
        "other probes taken as unrelated": [
            not bears_on(probe, trial.stem, [trial.key])
            for trial in tried
            for probe in ([] if trial.acceptable else cited)
        ],
    }
    print(f"{path.name}, against {len(catalogue())} probes")
    for label, outcomes in figures.items():
        print(f"  {label:<36}{share(outcomes)}")
    for trial in tried:
        if misses and not trial.right:
            print(f"\n  {trial.stem} [{trial.key}]")
            print(f"    labelled {trial.acceptable}, suggested {trial.suggested}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sets", nargs="*", type=Path, default=sorted(SETS.glob("*.tsv")))
    parser.add_argument("--misses", action="store_true", help="list the questions that it missed")
    arguments = parser.parse_args()
    for chosen in arguments.sets:
        report(chosen, arguments.misses)
