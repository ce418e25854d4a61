"""Escaping and unescaping a string for each style of file."""

import html
import json
import re
from collections.abc import Callable

from mcpprobe.exam.banks.model import Slot, StringStyle

_Layer = tuple[re.Pattern[str], Callable[[re.Match[str]], str]]

_SURROGATES = r"\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w"
_SPACE_ESCAPES = "tnrfvN_LP \t\r\n"
_ENTITY = r"&#?\w+;"
_BLOCKS = "p|div|br|li|ul|ol|tr|td|th|table|h[1-6]|blockquote|hr|pre"


def _escaped(match: re.Match[str]) -> str:
    """Only whether it is white space matters, since JSON and YAML are decoded by their parsers."""
    unit = match[0]
    if unit[1] in "xuU" and 2 < len(unit) <= 10:
        return " " if chr(int(unit[2:], 16)).isspace() else "?"
    return " " if unit[1] in _SPACE_ESCAPES else "?"


def _shown(match: re.Match[str]) -> str:
    """What a tag or an entity stands for in text. A link keeps its address."""
    if match["link"]:
        address = html.unescape(match["link"])
        return "" if address in html.unescape(match["words"]) else f"({address}) "
    if not (tag := (match["tag"] or "").lower()):
        return html.unescape(match[0])
    if tag == "img":
        alternative = re.search(r'alt="([^"]+)"', match[0])
        return f" [image{': ' + html.unescape(alternative[1]) if alternative else ''}] "
    return "`" if tag == "code" else " " if re.fullmatch(_BLOCKS, tag) else ""


_BACKSLASH: _Layer = (
    re.compile(rf"{_SURROGATES}|\\(?:x\w{{2}}|u\w{{4}}|U\w{{8}}|.)", re.S),
    _escaped,
)
_LAYERS: dict[StringStyle, _Layer] = {
    StringStyle.JSON: _BACKSLASH,
    StringStyle.SCRIPT_SINGLE: _BACKSLASH,
    StringStyle.YAML_DOUBLE: _BACKSLASH,
    StringStyle.YAML_SINGLE: (re.compile("''"), lambda _: "'"),
    StringStyle.CELL_QUOTED: (re.compile('""'), lambda _: '"'),
    StringStyle.CELL_MARKDOWN: (re.compile(r"\\\|"), lambda _: "|"),
    StringStyle.GIFT: (re.compile(r"\\([~=#{}:\\n])"), lambda match: match[1].replace("n", "\n")),
    StringStyle.XML: (re.compile(_ENTITY), lambda match: html.unescape(match[0])),
}
_HTML: _Layer = (
    re.compile(
        r"""<a [^<>]*?href="(?P<link>[^"]+)"[^<>]*>(?=(?P<words>[^<]*))"""
        rf"|</?(?P<tag>[a-zA-Z]\w*)(?:\s[^<>]*)?/?>|{_ENTITY}"
    ),
    _shown,
)


def _layers(style: StringStyle, is_html: bool) -> list[_Layer]:
    return ([_LAYERS[style]] if style in _LAYERS else []) + [_HTML] * is_html


def decoded(style: StringStyle, text: str, is_html: bool = False) -> str:
    for pattern, meaning in _layers(style, is_html):
        text = pattern.sub(meaning, text)
    return text


def visible_spans(slot: Slot, whole: str) -> list[tuple[int, int]]:
    """Where each character other than white space is written, escape and all."""
    text = whole[slot.start : slot.end]
    spans = [(at, at + 1) for at in range(slot.start, slot.end)]
    for pattern, meaning in _layers(slot.style, slot.html):
        inner: list[tuple[int, int]] = []
        at = 0
        for match in pattern.finditer(text):
            inner += spans[at : match.start()]
            at = match.end()
            inner += [(spans[match.start()][0], spans[at - 1][1])] * len(meaning(match))
        text, spans = pattern.sub(meaning, text), inner + spans[at:]
    return [span for span, character in zip(spans, text, strict=True) if not character.isspace()]


def spelled(style: StringStyle, words: str, ascii_only: bool = False) -> str:
    if style is StringStyle.JSON:
        return json.dumps(words, ensure_ascii=ascii_only)[1:-1]
    if style is StringStyle.SCRIPT_SINGLE:
        return spelled(StringStyle.JSON, words, ascii_only).replace("'", "\\'")
    if style is StringStyle.YAML_DOUBLE:
        escaped = json.dumps(words, ensure_ascii=False)[1:-1]
        return escaped.encode("ascii", "backslashreplace").decode() if ascii_only else escaped
    if style is StringStyle.YAML_SINGLE:
        return words.replace("'", "''")
    if style is StringStyle.CELL_QUOTED:
        return words.replace('"', '""')
    if style is StringStyle.CELL_MARKDOWN:
        return words.replace("|", "\\|")
    if style is StringStyle.GIFT:
        return re.sub(r"[~=#{}:\\]", r"\\\g<0>", words)
    return html.escape(words, quote=False) if style is StringStyle.XML else words
