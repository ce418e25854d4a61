"""How a string's characters are written in each style, in both directions."""

import json
import re

from mcpprobe.exam.banks.model import Style

_SURROGATES = r"\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w"
_ESCAPE = re.compile(rf"{_SURROGATES}|\\(?:x\w{{2}}|u\w{{4}}|U\w{{8}}|.)|\S", re.S)
_SPACE_ESCAPES = "tnrfvN_LP \t\r\n"
_UNITS = {
    Style.JSON: _ESCAPE,
    Style.YAML_DOUBLE: _ESCAPE,
    Style.YAML_SINGLE: re.compile(r"''|\S"),
    Style.CELL_QUOTED: re.compile(r'""|\S'),
}
_CHARACTER = re.compile(r"\S")


def visible_spans(style: Style, text: str, start: int, end: int) -> list[tuple[int, int]]:
    """Where each character other than white space is written, escape and all."""
    pattern = _UNITS.get(style, _CHARACTER)
    return [m.span() for m in pattern.finditer(text, start, end) if not _is_space(m[0])]


def _is_space(unit: str) -> bool:
    if len(unit) < 2 or unit[0] != "\\":
        return False
    if unit[1] in "xuU":
        return len(unit) <= 10 and chr(int(unit[2:], 16)).isspace()
    return unit[1] in _SPACE_ESCAPES


def spelled(style: Style, words: str, ascii_only: bool) -> str:
    if style is Style.JSON:
        return json.dumps(words, ensure_ascii=ascii_only)[1:-1]
    if style is Style.YAML_DOUBLE:
        escaped = json.dumps(words, ensure_ascii=False)[1:-1]
        return escaped.encode("ascii", "backslashreplace").decode() if ascii_only else escaped
    if style is Style.YAML_SINGLE:
        return words.replace("'", "''")
    if style is Style.CELL_QUOTED:
        return words.replace('"', '""')
    return words
