"""Changes one thing at a time in the official SDK servers' replies, and counts what is caught."""

import argparse
import re
import sys
from collections import Counter
from pathlib import Path

import measuring  # noqa: F401 (it puts the tests' support on the path)

from support.mutants import NOT_SPOKEN, Trial
from support.mutating import MutatingProxy
from support.sdks import SDKS, started

SERVERS = ("python-sdk-2", "typescript-sdk-2")
REVISIONS = ("2025-11-25", "2026-07-28")
LEAST_CAUGHT = 0.98


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("schemas", type=Path, help="the schema folder of the specification")
    parser.add_argument("--server", action="append", choices=SDKS)
    parser.add_argument("--revision", action="append")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--sample", type=int, help="mutants to run for each server and revision")
    parser.add_argument("--match", default="", help="only the mutants that this pattern finds")
    parser.add_argument("--whole", action="store_true", help="a whole run for every mutant")
    parser.add_argument("--verbose", action="store_true", help="list caught and legal ones too")
    asked = parser.parse_args()

    counts, reasons = Counter(), Counter()
    for name in asked.server or SERVERS:
        for revision in asked.revision or REVISIONS:
            with started(SDKS[name], "http") as url, MutatingProxy(url) as proxy:
                trial = Trial(proxy, revision, list(SDKS[name].calls), asked.schemas)
                for mutant, outcome, detail in outcomes(trial, asked):
                    counts[outcome] += 1
                    counts["unspoken"] += detail == NOT_SPOKEN
                    reasons[detail] += outcome == "legal"
                    if asked.verbose or outcome == "SURVIVED":
                        print(f"{outcome:8} {name} {revision} {mutant}  {detail}", flush=True)

    for reason, count in (+reasons).most_common():
        print(f"{count:5} legal: {reason}")
    run = counts["caught"] + counts["SURVIVED"]
    print(f"{counts['caught']} of {run} caught; {counts['not run']} more were not in the sample")
    print(f"{counts['unspoken']} of those caught show only as a revision that is not spoken")
    sys.exit(counts["caught"] < LEAST_CAUGHT * run)


def outcomes(trial, asked):
    run = 0
    for mutant in (m for m in trial.mutants(asked.seed) if re.search(asked.match, str(m))):
        if reason := trial.why_legal(mutant):
            yield mutant, "legal", reason
        elif run == asked.sample:
            yield mutant, "not run", ""
        else:
            run, probes = run + 1, trial.caught_by(mutant, asked.whole)
            yield mutant, "caught" if probes else "SURVIVED", " ".join(sorted(probes))


if __name__ == "__main__":
    main()
