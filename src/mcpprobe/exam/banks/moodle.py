"""Questions in Moodle's two formats, GIFT and XML."""

import re
from dataclasses import dataclass, field, replace
from xml.parsers import expat

from mcpprobe.exam.banks.escaping import decoded
from mcpprobe.exam.banks.keys import Part, RawQuestion, joined, keys_feedback
from mcpprobe.exam.banks.model import BankText, Slot, StringStyle, one_line

_OTHER_KIND = "Only multiple-choice and true-or-false questions can be read."
_NO_QUESTION = re.compile(r"(?<![^\r\n])[ \t]*(?://|\$CATEGORY:)[^\r\n]*")
_BLOCK = re.compile(r"\S[^\r\n]*+(?:(?>\r\n|\n|\r)[ \t]*+\S[^\r\n]*+)*+")
_GIFT = re.compile(
    r"[\s\0]*+(?:::(?P<id>.*?)::)?(?P<stem>[^{]*)\{(?P<body>[^{}]*)\}(?P<rest>[^{]*)", re.S
)
_ANSWER = re.compile(
    r"(?P<mark>[=~])\s*(?:%(?P<weight>-?[\d.]+)%)?(?P<text>[^=~#]*)(?:#(?P<why>[^=~]*))?"
)
_TRUTH = re.compile(r"\s*(?:(T)(?:RUE)?|F(?:ALSE)?)\s*(?:#([^#]*)(?:#(.*))?)?", re.S)
_FORMAT = re.compile(r"\s*\[(html|moodle|plain|markdown)\]")
_START_TAG = re.compile(r"""<(?:[^<>"']++|"[^"]*+"|'[^']*+')*+>""")
_CDATA = re.compile(r"<!\[CDATA\[(.*?)\]\]>", re.S)


def gift_entries(source: BankText) -> list[RawQuestion]:
    # Comments and escapes are masked, so that each mark that is left has its meaning.
    masked = _NO_QUESTION.sub(lambda match: "\0" * len(match[0]), source.text)
    source = BankText(source.path, masked.replace("\0", " "), source.options)
    masked = re.sub(r"\\[~=#{}:\\]", "__", masked)
    entries = []
    for block in _BLOCK.finditer(masked):
        start, end = block.end() - len(block[0].lstrip("\0 \t\r\n")), block.end()
        if match := _GIFT.fullmatch(masked, start, end):
            entries.append(_gift_entry(source, masked, match))
        elif re.search("[{}]", block[0]):  # without braces it is a description
            problem = (
                "this question needs one pair of braces with no blank line inside. "
                "Write any other brace as \\{ or \\}."
            )
            entries.append(RawQuestion("", start, end, problem=source.error(start, problem)))
    return entries


def _gift_entry(source: BankText, masked: str, match: re.Match[str]) -> RawQuestion:
    named = _FORMAT.match(masked, match.start("stem"))

    def part(start: int, end: int) -> Part:
        own = _FORMAT.match(masked, max(start, 0), max(end, 0))
        is_html = bool((format := own or named) and format[1] == "html")
        start = own.end() if own else start
        text = decoded(StringStyle.GIFT, source.text[start:end], is_html)
        return one_line(text), Slot(
            StringStyle.GIFT, start, end if text.strip() else start, html=is_html
        )

    start, end = match.span("body")
    general = masked.find("####", start, end)
    stop = end if general < 0 else general
    rest = part(*match.span("rest"))[0]
    entry = RawQuestion(
        id=one_line(decoded(StringStyle.GIFT, source.text[slice(*match.span("id"))])),
        start=match.start(),
        end=match.end(),
        stem=part(*match.span("stem"))[0] + (f" _____ {rest}" if rest else ""),
    )
    answers = list(_ANSWER.finditer(masked, start, stop))
    if truth := _TRUTH.fullmatch(masked, start, stop):
        feedback = [part(*truth.span(n)) for n in ((3, 2) if truth[1] else (2, 3))]
        entry = replace(entry, options=["True", "False"], marked=(0 if truth[1] else 1,))
    elif not any(a["mark"] == "~" for a in answers) or masked[start:stop].lstrip()[0] == "#":
        return replace(
            entry, problem=source.error(entry.start, f"this question has no options. {_OTHER_KIND}")
        )
    else:
        feedback = [part(*answer.span("why")) for answer in answers]
        weights = [a["weight"] or ("100" if a["mark"] == "=" else "0") for a in answers]
        entry = replace(
            entry,
            options=[part(*answer.span("text"))[0] for answer in answers],
            marked=_credited(weights),
        )
    if general >= 0:
        return _explained(entry, [part(general + 4, end)], feedback)
    at = start + len(masked[start:end].rstrip())
    gap = source.newline(at) if source.line(at) < source.line(end) else " "
    slot = Slot(StringStyle.GIFT, at, at, f"{gap}####", html=bool(named and named[1] == "html"))
    return _explained(entry, [("", slot)], feedback)


def _credited(weights: list[str]) -> tuple[int, ...]:
    """Those with full marks, or else those that share them."""
    numbers = [float(w) if re.fullmatch(r"-?\d+(?:\.\d*)?", w) else 0 for w in weights]
    least = 100 if 100 in numbers else 0.001
    return tuple(index for index, number in enumerate(numbers) if number >= least)


def _explained(entry: RawQuestion, general: list[Part], feedback: list[Part]) -> RawQuestion:
    rationale, slot = joined(general)
    if not rationale:
        rationale, slot = keys_feedback(feedback, entry.marked) or ("", slot)
    return replace(entry, rationale=rationale, slot=slot, feedback=tuple(t for t, _ in feedback))


@dataclass
class _Element:
    name: str
    attributes: dict[str, str]
    start: int
    inside: int  # where its content starts
    end: int = 0  # where its content ends
    children: list["_Element"] = field(default_factory=list)

    def all(self, name: str) -> list["_Element"]:
        return [child for child in self.children if child.name == name]


def _elements(source: BankText) -> _Element:
    """With their places in the text, which ElementTree does not keep."""
    blank = len(source.text) - len(source.text.lstrip())
    data, parser = source.text[blank:].encode(), expat.ParserCreate("utf-8")
    stack, byte, offset = [_Element("", {}, 0, 0)], 0, blank

    def here() -> int:
        nonlocal byte, offset
        offset += len(data[byte : parser.CurrentByteIndex].decode())
        byte = parser.CurrentByteIndex
        return offset

    def opened(name: str, attributes: dict[str, str]) -> None:
        tag = _START_TAG.match(source.text, here())
        stack.append(_Element(name, attributes, offset, tag.end() if tag else offset))
        stack[-2].children.append(stack[-1])

    def closed(_: str) -> None:
        stack.pop().end = here()

    def refuse(*_: object) -> None:
        raise source.error(0, "this XML declares entities. Write their values out.")

    parser.StartElementHandler, parser.EndElementHandler = opened, closed
    parser.EntityDeclHandler = refuse
    try:
        parser.Parse(data, True)
    except expat.ExpatError as error:
        at = blank + len(data[: parser.ErrorByteIndex].decode(errors="ignore"))
        raise source.error(at, f"this is not valid XML: {expat.ErrorString(error.code)}.") from None
    return stack[0].children[0]


def xml_entries(source: BankText) -> list[RawQuestion]:
    return [
        _xml_entry(source, question)
        for question in _elements(source).all("question")
        if question.attributes.get("type") not in ("category", "description")
    ]


def _text(source: BankText, holders: list[_Element], usual: str = "html") -> Part:
    """The content of the `<text>` in the first of these."""
    if not holders:
        return "", None
    element = next(iter(holders[0].all("text")), holders[0])
    is_html = holders[0].attributes.get("format", usual) in ("html", "moodle_auto_format")
    start, end = element.inside, element.end
    written = source.text[start:end]
    pieces = _CDATA.split(written)
    text = "".join(p if n % 2 else decoded(StringStyle.XML, p) for n, p in enumerate(pieces))
    text = one_line(decoded(StringStyle.CDATA, text, is_html))
    if not text:  # written afresh, since it may be `<text/>`
        holder = holders[0]
        stop = (
            holder.end
            if source.text[holder.inside - 2] == "/"
            else source.text.index(">", holder.end) + 1
        )
        tag = source.text[holder.start : holder.inside].rstrip("/>")
        return "", Slot(
            StringStyle.XML,
            holder.start,
            stop,
            f"{tag}><text>",
            f"</text></{holder.name}>",
            html=is_html,
        )
    if len(pieces) == 1:
        return text, Slot(StringStyle.XML, start, end, html=is_html)
    whole = _CDATA.search(source.text, start, end)
    return text, whole and Slot(StringStyle.CDATA, *whole.span(1), html=is_html)


def _xml_entry(source: BankText, question: _Element) -> RawQuestion:
    id_ = (
        _text(source, question.all("idnumber"), "")[0] or _text(source, question.all("name"), "")[0]
    )
    entry, kind = (
        RawQuestion(id_, question.start, question.end),
        question.attributes.get("type", ""),
    )
    stems, answers = question.all("questiontext"), question.all("answer")
    if not kind.startswith(("multichoice", "truefalse", "oumultiresponse")) or not stems:
        return replace(
            entry,
            problem=source.error(entry.start, f"this question is of type {kind!r}. {_OTHER_KIND}"),
        )
    usual = stems[0].attributes.get("format", "html")
    tags = [_text(source, [tag], "")[0] for each in question.all("tags") for tag in each.all("tag")]
    entry = replace(
        entry,
        stem=_text(source, stems)[0],
        options=[_text(source, [answer], usual)[0] for answer in answers],
        marked=_credited([answer.attributes.get("fraction", "0") for answer in answers]),
        heading=" ".join(f"[{tag}]" for tag in tags),
    )
    general = _text(source, question.all("generalfeedback"), usual)
    if general[1] is None and not general[0]:
        at = source.text.index(">", stems[0].end) + 1
        lead = source.text[source.line_start(stems[0].start) : stems[0].start]
        before = (
            "" if lead.strip() else source.newline(at) + lead
        ) + '<generalfeedback format="html"><text>'
        general = "", Slot(StringStyle.XML, at, at, before, "</text></generalfeedback>", html=True)
    feedback = [_text(source, answer.all("feedback"), usual) for answer in answers]
    return _explained(entry, [general], feedback)
