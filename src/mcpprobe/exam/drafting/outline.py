"""What a question about each probe can say. Evidence decides whether it is asked.

A probe has an outline, in `outlines/`, only if three plausible answers are plainly wrong:

- `situation` and `ask`: the stem, before and after the request. `{must}` is the probe's level.
- `key`: `{code}` and `{status}` are those that the probe declares. The cited exchange has to show
  them too.
- `wrong`: each a code, a `"STATUS CODE"`, or an answer and why it is wrong. One that the probe
  declares to conform is left out.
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

from mcpprobe.probes.catalogue import catalogue
from mcpprobe.probes.kit.answers import Answers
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
        probe: _outline(fields, catalogue()[probe].answers)
        for path in sorted(Path(__file__).with_name("outlines").glob("*.toml"))
        for probe, fields in tomllib.loads(path.read_text("utf-8")).items()
    }


def conforms(option: str, answers: Answers | None) -> bool:
    """Whether an option that is only a code, a status or both is among the declared answers."""
    reply = re.fullmatch(r"(?:HTTP (\d+))?(?:(?:Error| with error) (-\d+))?", option)
    if not (answers and reply):
        return False
    status, code = (int(number or 0) for number in reply.groups())
    return (not code or answers.any_code or code in answers.codes) and (
        not status or status in answers.statuses or (answers.any_error_status and status >= 400)
    )


def _outline(fields: dict[str, Any], answers: Answers | None) -> Outline:
    declared = {"{code}": answers.codes, "{status}": answers.statuses} if answers else {}
    key = re.sub(r"\{(?:code|status)\}", lambda name: str(declared[name[0]][0]), fields["key"])
    filled: dict[str, Any] = {name: tuple(fields.get(name, ())) for name in ("headers", "meta")}
    filled["wrong"] = tuple(map(_distractor, fields["wrong"]))
    filled["key"] = key
    return Outline(**(fields | filled))


def _distractor(given: int | str | list[str]) -> Distractor:
    if isinstance(given, list):
        return Distractor(*given)
    *status, code = map(int, str(given).split())
    return Distractor(error_option(code, *status), f"Code {code} is for {PURPOSES[code]}.")
