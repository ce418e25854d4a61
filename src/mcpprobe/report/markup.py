"""Writing Markdown. A server's words are shown as text, never as markup, a link or HTML."""

import html
import re
from collections.abc import Iterable, Sequence

from mcpprobe.report.text import harmless

_INLINE = re.compile(r"[\\`*\[\]|~#$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.", re.IGNORECASE)
# What would begin a list, a rule or a heading's underline at the start of a line.
_BLOCK = re.compile(r"^(?:\d+(?=[.)](?: |$))|(?=[-+=]))")


def markdown_text(text: str) -> str:
    """Any text as inert inline Markdown, on one line. It may stand in a table cell."""
    text = _INLINE.sub(r"\\\g<0>", html.escape(harmless(text).strip(), quote=False))
    return _BLOCK.sub(r"\g<0>\\", text)


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    """The cells are Markdown already. A short row is filled with empty ones."""

    def line(cells: Sequence[str]) -> str:
        return f"| {' | '.join([*cells, *[''] * (len(header) - len(cells))])} |"

    return [line(header), "|---" * len(header) + "|", *map(line, rows)]
