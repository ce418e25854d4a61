"""The error codes, HTTP statuses and result types that a text says a server answers with."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache
from http import HTTPStatus
from typing import NamedTuple

from mcpprobe.exam.matching.phrases import plain
from mcpprobe.spec import names


class Aspect(StrEnum):
    CODE = "error code"
    STATUS = "HTTP status"
    RESULT = "result type"


class Value(NamedTuple):
    aspect: Aspect
    name: str

    def __str__(self) -> str:
        if self.aspect is Aspect.RESULT:
            return _RESULT_NAMES.get(self.name, f"resultType {self.name}")
        return f"{'error' if self.aspect is Aspect.CODE else 'HTTP'} {self.name}"


def code(number: object) -> Value:
    return Value(Aspect.CODE, str(number))


def status(number: object) -> Value:
    return Value(Aspect.STATUS, str(number))


ERROR = Value(Aspect.RESULT, "error")
TOOL_ERROR = Value(Aspect.RESULT, "isError")
COMPLETE = Value(Aspect.RESULT, "complete")
INPUT_REQUIRED = Value(Aspect.RESULT, "input_required")
TASK = Value(Aspect.RESULT, "task")

_REACH = 200  # characters on either side of a value that can bear on it
_RESULT_NAMES = {"error": "a JSON-RPC error", "isError": "a result with isError"}
_TYPED = r"resultType(?: of| is| set to|[:=])? ?"
_RESULTS = {
    ERROR: r"(?i:\b(?:JSON-RPC|protocol)(?:-level)? error)",
    TOOL_ERROR: r"\bisError\b(?!\W*(?:is |set to )?false)|(?i:\btool execution error)",
    COMPLETE: rf"{_TYPED}complete\b|\A\W*complete\W*\Z",
    INPUT_REQUIRED: r"\binput_required\b|\bInputRequiredResult\b",
    TASK: rf"{_TYPED}task\b|\bCreateTaskResult\b|\A\W*task\W*\Z",
}
_CODE_NAMES = {
    names.PARSE_ERROR: "Parse Error",
    names.INVALID_REQUEST: "Invalid Request",
    names.METHOD_NOT_FOUND: "Method Not Found",
    names.INVALID_PARAMS: "Invalid Params",
    names.INTERNAL_ERROR: "Internal Error",
    names.HEADER_MISMATCH: "Header Mismatch",
    names.MISSING_CAPABILITY: "Missing Required Client Capability",
    names.UNSUPPORTED_VERSION: "Unsupported Protocol Version",
}
_NUMBERS = {name.replace(" ", "").lower(): number for number, name in _CODE_NAMES.items()}
# As English, "an invalid request" is no name: it must be the type's, or the whole option.
_NAMED_CODE = re.compile(
    rf"\b({'|'.join(_CODE_NAMES.values()).replace(' ', '')})(?:Error)?\b"
    rf"|(?i:\A(?:an? )?({'|'.join(_CODE_NAMES.values())})(?: error)?\W*\Z)"
    rf"|\b((?=[A-Z])(?i:{'|'.join(_CODE_NAMES.values())}))(?= error)"
)

_CODE = re.compile(r"(?<![\w.])-(3\d{4})(?!\d)|(?:code|error|\A) ?(32\d{3})(?![\d,.]?\d)")
_RANGE = re.compile(r"-3\d{4} ?(?:to|through|\.\.+|-) ?-?3\d{4}|between -3\d{4} and -3\d{4}")
_NUMBER = re.compile(r"(?<![\w.,:/#$=-])([1-5]\d\d)(?![\w%/-]|[.,:]\d)")
_PHRASES = {str(known.value): known.phrase.lower() for known in HTTPStatus}
_BEFORE_STATUS = re.compile(r"(?i)\b(?:HTTP(?:/[\d.]+)?|status(?: code)?(?: of| is)?):? \(?$")
_MAY_PRECEDE = re.compile(
    r"(?i)(?:^\W*|\b(?:an?|with|returns?|gets?|answers?|responds?|sends?"
    r"|not|never|or|of|than) |\()$"
)
_MAY_FOLLOW = re.compile(
    r"(?i)\s*(?:$|[.,;:()+-]|(?:with|and|or|plus|but|if|when|for|because|so|to the|rather|instead"
    r"|response|status|error|carrying|without|[a-z]+_\w+)\b)"
)
_ABOUT_HTTP = re.compile(
    r"(?i)HTTP|\bstatus\b|\bheader|\bsession|\bPOST\b|\bGET\b|\borigin\b|token"
)
_ABOUT_AMOUNTS = re.compile(r"(?i)\bhow (?:many|long|much|large)|\bmaximum|\bat most|\blimit\b")

_CLAUSE_END = re.compile(
    r"[;,:.()](?:\s|$)|[()]| - |\b(?:(?<![Aa]nything )but|and then|so|because)\b"
)
_DENIAL = re.compile(
    r"(?i)\b(?:not|no|never|neither|nor|without|instead of|rather than|unlike|anything but"
    r"|other than|in place of|replac\w+|cannot)\b|n't\b"
)
_DENIED_AFTER = re.compile(
    r"(?i)\W*(?:\w+ )?(?:is|are|was|would be|must|should|does)(?: not|n't| never| no longer| wrong"
    r"| incorrect| retired| removed| reserved| only)"
)
_HARMLESS_NOT = re.compile(r"(?i)\bnot (?=found|allowed|acceptable|implemented)|\bno (?=content)")
_HEDGE = re.compile(
    r"(?i)\b(?:may|might|(?<!that )can|could|"
    r"if|unless|otherwise|either|depend\w*|such as|for example|e\.g"
    r"|any|or|formerly|previously|earlier|older|legacy|used to|only)\b"
)


@dataclass(frozen=True)
class Stated:
    asserted: frozenset[Value]
    denied: frozenset[Value]
    hedged: bool  # it leaves room for something that it does not name

    def of(self, aspect: Aspect) -> set[Value]:
        return {value for value in self.asserted if value.aspect is aspect}

    @property
    def named(self) -> frozenset[Value]:
        return self.asserted | self.denied


@lru_cache(maxsize=256)
def read_values(text: str, stem: str = "") -> Stated:
    """The stem tells whether a bare number is an HTTP status."""
    text = _RANGE.sub("a range", plain(text))
    asserted, denied = set(), set()
    for value, start, end in _values(text, plain(stem)):
        if is_denied(text, start, end):
            denied.add(value)
        else:
            asserted.add(value)
    if any(value.aspect is Aspect.CODE for value in asserted):
        asserted.add(ERROR)
    return Stated(frozenset(asserted), frozenset(denied - asserted), bool(_HEDGE.search(text)))


def is_denied(text: str, start: int, end: int) -> bool:
    """Whether the clause around this span says that it is not so."""
    clause = _CLAUSE_END.split(_HARMLESS_NOT.sub("", _before(text, start) + "\0"))[-1]
    # In "a method that does not exist gets -32601", and "no body and 202", the denial is spent.
    clause = re.split(r"(?<!never )\b(?:gets|and|is answered|is reported|ends in)\b", clause)[-1]
    clause = re.sub(r"\bwithout .* with (?:HTTP |error )*\0", "", clause)
    return bool(_DENIAL.search(clause) or _DENIED_AFTER.match(text, end))


def _before(text: str, start: int) -> str:
    return text[max(0, start - _REACH) : start]


def _values(text: str, stem: str) -> Iterator[tuple[Value, int, int]]:
    numbered = list(_CODE.finditer(text))
    for match in numbered:
        yield code(f"-{match[1] or match[2]}"), *match.span()
    for found in () if numbered else _NAMED_CODE.finditer(text):
        yield (
            code(_NUMBERS[(found[1] or found[2] or found[3]).replace(" ", "").lower()]),
            *found.span(),
        )
    numbers = list(_NUMBER.finditer(text))
    on_http = bool(numbers and (numbered or _ABOUT_HTTP.search(f"{stem} {text}")))
    bare = on_http and not _ABOUT_AMOUNTS.search(stem)
    for match in numbers:
        if _is_status(match, bare):
            yield status(match[1]), *match.span()
    for value, pattern in _RESULTS.items():
        for match in re.finditer(pattern, text):
            yield value, *match.span()


def _is_status(match: re.Match[str], bare: bool) -> bool:
    """With `bare`, it needs neither "HTTP" before it nor its phrase after."""
    if match[1] not in _PHRASES:
        return False
    before = _before(match.string, match.start())
    after = match.string[match.end() : match.end() + _REACH]
    if _BEFORE_STATUS.search(before) or after.lower().lstrip(" (").startswith(_PHRASES[match[1]]):
        return True
    return bool(bare and _MAY_PRECEDE.search(before) and _MAY_FOLLOW.match(after))


def names_a_value(token: str) -> bool:
    """Whether a lower-case identifier is a name of a code or of a type of result."""
    results = ("iserror", "resulttype", "inputrequiredresult", "input_required", "createtaskresult")
    return token in results or token in _NUMBERS or token.removesuffix("error") in _NUMBERS
