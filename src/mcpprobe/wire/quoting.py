"""Quoting a server, for findings. None of this goes into a record."""

import json
import re
from typing import Any

from mcpprobe.spec.schemas.problem import Path, Problem
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.values import as_list, dig

_EXCERPT = 300


def excerpt(text: str, most: int = _EXCERPT) -> str:
    """On one line. Redact first: a secret that is cut in two is no longer recognised."""
    text = " ".join(text.split())
    return text if len(text) <= most else f"{text[:most]}…"


def quoted(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def json_path(path: Path) -> str:
    def step(key: str | int) -> str:
        is_plain = isinstance(key, str) and re.fullmatch(r"[\w$-]+", key)
        return f".{key}" if is_plain else f"[{quoted(key)}]"

    return "$" + "".join(map(step, path))


def located(root: Any, problem: Problem, owner: str) -> str:
    """The problem with its real path and value, under the name of the list entry that has it."""
    path, value = problem.path, root
    for depth, key in enumerate(problem.path):
        try:
            value = value[key]
        except (LookupError, TypeError):
            return f"{owner}: {json_path(path)} {problem.fault}"
        if depth == 1 and isinstance(key, int) and isinstance(name := dig(value, "name"), str):
            owner, path = name, problem.path[2:]
    shown = "" if value is None or not path else f": {quoted(value)}"
    return f"{owner}: {json_path(path)} {problem.fault}{shown}"


def error_words(exchange: Exchange) -> str:
    """What the server said of a failure: its error's message, or the text of a failed call."""
    if exchange.response and exchange.is_error:
        error = exchange.response.body["error"]
        data = "" if exchange.error_data is None else f" ({quoted(exchange.error_data)})"
        return f"{dig(error, 'message') or quoted(error)}{data}"
    if exchange.http_error:
        return b" ".join(frame.raw for frame in exchange.frames).decode(errors="replace").strip()
    return text_of(exchange.result)


def text_of(result: Any) -> str:
    texts = (dig(block, "text") for block in as_list(dig(result, "content")))
    return " ".join(text for text in texts if isinstance(text, str))
