"""Drafts as a bank in the lesson JSON, YAML or Markdown format."""

import json
import sys
from collections.abc import Callable

import yaml

from mcpprobe.exam.drafting.questions import Draft


def _title(revision: str) -> str:
    return f"MCP {revision}: questions drafted from evidence"


def _lesson_json(drafts: list[Draft], revision: str) -> str:
    questions = [
        {
            "id": draft.id,
            "stage": "check",
            "question": draft.stem,
            "options": draft.options,
            "correct": draft.key,
            "explanation": draft.rationale,
        }
        for draft in drafts
    ]
    lesson = {"lesson": f"mcp-{revision}", "title": _title(revision), "questions": questions}
    return json.dumps(lesson, indent=2) + "\n"


def _yaml(drafts: list[Draft], revision: str) -> str:
    questions = [
        {
            "id": draft.id,
            "domain": draft.citation.record.probe.partition(".")[0],
            "difficulty": "medium",
            "stem": draft.stem,
            "options": list(draft.options),
            "answer": draft.options[draft.key],
            "rationale": draft.rationale,
        }
        for draft in drafts
    ]
    bank = {"version": 1, "questions": questions}
    return f"# {_title(revision)}\n" + yaml.safe_dump(bank, sort_keys=False, width=sys.maxsize)


def _markdown(drafts: list[Draft], revision: str) -> str:
    blocks = [f"# {_title(revision)}"]
    for draft in drafts:
        options = (
            f"- {chr(ord('A') + index)}. {option}{' *(correct)*' if index == draft.key else ''}"
            for index, option in enumerate(draft.options)
        )
        blocks += [
            f"**{draft.id}.** {draft.stem}",
            "\n".join(options),
            f"Rationale: {draft.rationale}",
        ]
    return "\n\n".join(blocks) + "\n"


WRITERS: dict[str, Callable[[list[Draft], str], str]] = {
    "json": _lesson_json,
    "yaml": _yaml,
    "markdown": _markdown,
}
