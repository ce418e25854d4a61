"""The result of `exam check`, as text, JSON and Markdown."""

from typing import Any

from mcpprobe.exam.check import CheckedBanks, CheckedItem, ExamFinding, ExamVerdict
from mcpprobe.report.markdown import markdown_text
from mcpprobe.report.text import Line, breakdown, styled, wrapped

_MOST_LISTED = 100
_STYLES = {
    ExamVerdict.BROKEN: "red",
    ExamVerdict.CONTRADICTED: "red",
    ExamVerdict.STALE: "yellow",
    ExamVerdict.CORROBORATED: "green",
    ExamVerdict.CITED: "cyan",
    ExamVerdict.UNCITED: "dim",
}


def check_json(checked: CheckedBanks, strict: bool) -> dict[str, Any]:
    return {
        "ok": not checked.fails(strict),
        "questions": [
            _item_json(item)
            | {
                "revision": item.revision,
                "key_checked": item.key_checked,
                "nothing_to_cite": item.nothing_to_cite,
            }
            for item in checked.questions
        ],
        "notes": [
            _item_json(item)
            | {"probes": [{"probe": s.probe, "revision": s.revision} for s in item.suggestions]}
            for item in checked.notes
        ],
    }


def _item_json(item: CheckedItem) -> dict[str, Any]:
    return {
        "bank": item.bank,
        "id": item.id,
        "line": item.line,
        "verdict": item.verdict,
        "records": item.records,
        "findings": [{"code": f.code, "message": f.message} for f in item.findings],
    }


def check_text(checked: CheckedBanks) -> list[Line]:
    lines: list[Line] = []
    is_long = len(checked.questions) > _MOST_LISTED
    for bank, items in _by_bank(checked).items():
        for item in filter(_has_news, items) if is_long else items:
            place = f"{bank}:{item.line}  {item.id or '(note)'}"
            lines.append(styled(f"{item.verdict:<14}", _STYLES[item.verdict], place + _aside(item)))
            lines += _finding_lines([f for f in item.findings if not f.of_bank])
        if shared := _of_bank(items):
            lines += [f"{'':<14}{bank}, as a whole", *_finding_lines(shared)]
        lines += [""] * (lines[-1:] != [""])
    closing = [*_limits(checked), _summary(checked)]
    if is_long and not all(map(_has_news, checked.questions)):
        closing.insert(
            0, "UNCITED questions with no finding are left out. --format markdown has all."
        )
    return [*lines, *(line for text in closing for line in wrapped(text))]


def _has_news(item: CheckedItem) -> bool:
    return item.verdict is not ExamVerdict.UNCITED or not all(f.of_bank for f in item.findings)


def _aside(item: CheckedItem) -> str:
    if item.id and item.verdict is ExamVerdict.CITED:
        return " (key not checked)"
    return (
        " (nothing to cite)" if item.nothing_to_cite and item.verdict is ExamVerdict.UNCITED else ""
    )


def _finding_lines(findings: list[ExamFinding]) -> list[str]:
    return [line for f in findings for line in wrapped(f"{f.code}: {f.message}", "  ", "    ")]


def check_markdown(checked: CheckedBanks) -> str:
    lines = ["# Exam check", "", " ".join([_summary(checked), *_limits(checked)])]
    for bank, items in _by_bank(checked).items():
        lines += ["", f"## {markdown_text(bank)}", ""]
        if shared := _of_bank(items):
            lines += [*(f"- {_finding_markdown(finding)}" for finding in shared), ""]
        lines += ["| Line | Question | Verdict | Findings |", "|---:|---|---|---|"]
        for item in items:
            findings = "<br>".join(_finding_markdown(f) for f in item.findings if not f.of_bank)
            name = markdown_text(item.id or "(note)")
            lines.append(f"| {item.line} | {name} | {item.verdict}{_aside(item)} | {findings} |")
    return "\n".join(lines) + "\n"


def _finding_markdown(finding: ExamFinding) -> str:
    return f"`{finding.code}`: {markdown_text(finding.message)}"


def _by_bank(checked: CheckedBanks) -> dict[str, list[CheckedItem]]:
    banks: dict[str, list[CheckedItem]] = {}
    for item in (*checked.questions, *checked.notes):
        banks.setdefault(item.bank, []).append(item)
    return {bank: sorted(items, key=lambda item: item.line) for bank, items in banks.items()}


def _of_bank(items: list[CheckedItem]) -> list[ExamFinding]:
    return list(dict.fromkeys(f for item in items for f in item.findings if f.of_bank))


def _limits(checked: CheckedBanks) -> list[str]:
    """What the verdicts do not say."""
    limits = []
    verdicts = {item.verdict for item in checked.questions}
    if verdicts & {ExamVerdict.CITED, ExamVerdict.UNCITED}:
        limits.append("CITED and UNCITED mean that the key was not checked, not that it is right.")
    codes = {f.code for item in checked.questions for f in item.findings}
    if "revision-unstated" in codes:
        limits.append("With --revision, a key that was true only earlier fails as outdated.")
    return limits


def _summary(checked: CheckedBanks) -> str:
    questions = breakdown([item.verdict for item in checked.questions], "question", ExamVerdict)
    notes = breakdown([item.verdict for item in checked.notes], "note", ExamVerdict)
    return f"{questions} {notes}" if checked.notes else questions
