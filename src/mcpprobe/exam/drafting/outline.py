"""What a question about each probe can say. Evidence decides whether it is asked.

A probe has an outline, in `outlines/`, only if three plausible answers are plainly wrong:

- `situation` and `ask`: the stem, before and after the request. `{must}` is the probe's level.
- `key`: any error code or HTTP status in it has to be that of the cited exchange.
- `wrong`: each a code, a `"STATUS CODE"`, or an answer and why it is wrong.
- `sent`, `shows`: patterns for the request and the reply of an exchange that fits the stem.
- `quoted`: false if the stem is not to quote the request. A client's is never quoted.
- `headers`, `meta`: the request's headers and `_meta` members that bear on the answer.
"""

import re
import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from mcpprobe.spec import names

ASK_FOR_REPLY = "How {must} the server answer?"

PURPOSES = {
    names.PARSE_ERROR: "text that is not JSON",
    names.INVALID_REQUEST: "JSON that is not a request object",
    names.METHOD_NOT_FOUND: "a method that the server lacks",
    names.INVALID_PARAMS: "invalid params of a known method",
    names.INTERNAL_ERROR: "a fault inside the server",
    names.RESOURCE_NOT_FOUND: "a missing resource",
    names.HEADER_MISMATCH: "a header that is missing or at odds with the body",
    names.MISSING_CAPABILITY: "a client capability that was not declared",
    names.UNSUPPORTED_VERSION: "an unsupported protocol version",
}


@dataclass(frozen=True)
class Distractor:
    text: str
    why: str

    @property
    def explained(self) -> str:
        """Names the option by its words, because quiz programs shuffle the letters."""
        if self.why.startswith(("Code ", "Status ")):
            return self.why
        return f"Not '{self.text}': {_uncapitalised(self.why)}"


@dataclass(frozen=True)
class Outline:
    situation: str
    key: str
    wrong: tuple[Distractor, ...]
    ask: str = ASK_FOR_REPLY
    sent: str = ""
    shows: str = ""
    quoted: bool = True
    headers: tuple[str, ...] = ()
    meta: tuple[str, ...] = ()


def _uncapitalised(sentence: str) -> str:
    return re.sub(r"^[A-Z][a-z]*(?=[ ,])", lambda word: word[0].lower(), sentence)


def error_option(code: int, status: int | None = None) -> str:
    return f"HTTP {status} with error {code}" if status else f"Error {code}"


@cache
def outlines() -> dict[str, Outline]:
    """By probe id."""
    return {
        probe: _outline(fields)
        for path in sorted(Path(__file__).with_name("outlines").glob("*.toml"))
        for probe, fields in tomllib.loads(path.read_text("utf-8")).items()
    }


def _outline(fields: dict[str, Any]) -> Outline:
    lists: dict[str, Any] = {name: tuple(fields.get(name, ())) for name in ("headers", "meta")}
    lists["wrong"] = tuple(map(_distractor, fields["wrong"]))
    return Outline(**(fields | lists))


def _distractor(given: int | str | list[str]) -> Distractor:
    if isinstance(given, list):
        return Distractor(*given)
    *status, code = map(int, str(given).split())
    return Distractor(error_option(code, *status), f"Code {code} is for {PURPOSES[code]}.")
