"""What `verify` found, and the runs that `sign` or `compact` skipped."""

from collections.abc import Iterator
from itertools import groupby

from mcpprobe.evidence.root import MATRIX_PATH
from mcpprobe.evidence.verify import MEANINGS, Verification
from mcpprobe.report.text import Line, count, styled, wrapped


def verification_report(verification: Verification, against: str | None) -> Iterator[Line]:
    for warning in verification.warnings:
        yield styled("warning", "bold yellow", f"  {warning.path}")
        yield from wrapped(f"{MEANINGS[warning.kind]} ({warning.kind})", "  ")
    for path, problems in groupby(verification.problems, lambda problem: problem.path):
        yield styled(path, "bold")
        for problem in problems:
            run = f"run {problem.run}: " if problem.run and path == MATRIX_PATH else ""
            place = run if problem.index is None else f"entry {problem.index}: "
            yield from wrapped(f"{place}{MEANINGS[problem.kind]} ({problem.kind})", "  ", "    ")
    runs = count(verification.runs, "run")
    if verification.problems:
        yield styled(f"{count(len(verification.problems), 'problem')} in {runs}", "bold red")
    else:
        since = f", and no run of {against} has changed" if against else ""
        yield styled(f"{runs} and the matrix are intact{since}", "green")
    for name, signed in verification.signers.items():
        yield f"{name} signed {count(signed, 'run')}"


def skipped_runs(reasons: dict[str, str], label: str) -> Iterator[Line]:
    for path, reason in reasons.items():
        yield styled(label, "bold red", f"  {path}")
        yield from wrapped(reason, "  ")
