"""Breaking new text into lines like those around it."""

import re
from functools import lru_cache
from itertools import pairwise

from mcpprobe.exam.banks.source import LINE_END

_NARROWEST, _WIDEST = 40, 130
# At the start of a line these would open a list, a heading, a quote, an option or a comment.
_MARKUP = (
    r"[-+*](?: |$)|[-=_]{2}|[>#|<]|```|~~~|\(?\w[.)] |\d+[.):] "
    r"|(?i:question|answers?|correct|rationale|explanation|feedback)\b"
)
_BREAKABLE = re.compile(f" (?!{_MARKUP})")


def wrap_width(paragraph: str) -> int | None:
    """The width at which this text is hard-wrapped, if it is."""
    lines = LINE_END.split(paragraph)
    widths = [
        len(line)
        for line, following in pairwise(lines)
        if following.strip() and not line.endswith("  ") and len(line) >= _NARROWEST
    ]
    if not widths or max(widths) > _WIDEST:
        return None
    return max(*widths, min(len(lines[-1]), _WIDEST))


@lru_cache(maxsize=4)
def prose_width(text: str) -> int | None:
    """The width of a page, from its lines that break off in mid-sentence."""
    widths = sorted(
        len(line)
        for line, following in pairwise(LINE_END.split(text))
        if line[-1:].isalpha()
        and _NARROWEST <= len(line) <= _WIDEST
        and re.match(r"\s*[a-z]{2,}[ ,.]", following)
    )
    return widths[len(widths) * 9 // 10] if widths else None


def wrapped(words: str, column: int, width: int, line_break: str, trailing: int = 0) -> str:
    """Breaks only at spaces. `words` starts at `column`, and `trailing` characters follow it."""
    first, *rest = _BREAKABLE.split(words)
    indent = len(line_break.lstrip("\r\n"))
    parts, column = [first], column + len(first)
    for index, word in enumerate(rest, 1):
        needed = len(word) + (trailing if index == len(rest) else 0)
        if word and column + 1 + needed > width:
            parts += [line_break, word]
            column = indent + len(word)
        else:
            parts += [" ", word]
            column += 1 + len(word)
    return "".join(parts)
