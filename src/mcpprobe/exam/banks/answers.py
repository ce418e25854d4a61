"""A key as prose gives it, and where the reason for it begins: `**Answer: B** because`."""

import re

from mcpprobe.exam.banks.keys import by_text
from mcpprobe.exam.banks.model import one_line

_LABEL = re.compile(
    r"(?i)[\s>*_✅→➡👉\ufe0f]*+"
    r"(?:(?:the )?(?:correct |right )?(?:answers?|options?|choices?|ans|correct)"
    r"(?:[*_]*+\s?:| is:?| are:?|[*_]*+ [-\u2013\u2014]))?[\s*_`]*+(?:<(?:b|strong)>)?"
)
_LETTERS = re.compile(
    r"(?i:option )?\(?([A-Ja-j](?:[*_]*+(?:, ?(?:and )?| and | ?[&+/] ?)[*_]*+[A-Ja-j]\b)*"
    r"|[Tt]rue|[Ff]alse|TRUE|FALSE)"
    r"(?:(?:[.):\"\\]|[*_`]++|</(?:b|strong)>)++(?=\s|$)"
    r"|(?=[ \t]*+(?:[\r\n]|$)| [-\u2013\u2014(✅]|\u2014|, | because )| is correct\b\.?)"
)
_GAP = re.compile(r"(?:[*_]++(?=[\s.:]|$)|[\s.:,✅\u2013\u2014]|-(?=\s)|(?<=[\r\n])>)*+")
_CLAUSE_END = re.compile(r"[*_]{2}|[.:](?=\s)|\s[-\u2013\u2014]\s|[\r\n]|$")
_REASON = re.compile(
    r"(?i)[\s>*_]*+(?:(?:why|reason(?:ing)?|explanation|rationale|solution)[*_]*+\s?:"
    r"|why\?(?=[*_]))[*_]*+\s*+"
)


def split_answer(text: str, options: list[str], bare: bool = False) -> tuple[str, int] | None:
    """The key, and the offset of what follows it. Unless `bare`, an option's text is a key too."""
    at = _end(_LABEL, text, 0)
    whole = one_line(text[at:]).strip("*_ ")
    if not bare and by_text(whole, options):
        return whole, len(text)
    if not (letters := _LETTERS.match(text, at)):
        if bare or not (repeated := _option_at(text, at, options)):
            return None
        return options[repeated[0]], reason_start(text, _end(_GAP, text, repeated[1]))
    key, at = (
        re.sub(r"[*_]", "", letters[1]).replace("+", ",").replace(", and", ","),
        _end(_GAP, text, letters.end()),
    )
    if len(key) == 1 and (repeated := _option_at(text, at, options)):
        # With the option's words, so that a letter that is at odds with them is refused.
        key, at = f"{key}) {options[repeated[0]]}", _end(_GAP, text, repeated[1])
    return key, reason_start(text, at)


def reason_start(text: str, at: int = 0) -> int:
    return _end(_REASON, text, at)


def _option_at(text: str, at: int, options: list[str]) -> tuple[int, int] | None:
    """The option whose words stand here as a clause of their own, and where they end."""
    longest = max(map(len, options), default=0) * 2 + 20
    for stop in reversed([m.start() for m in _CLAUSE_END.finditer(text[: at + longest], at)]):
        words = one_line(text[at:stop])
        if (
            words
            and len(found := by_text(words, options) or by_text(words.strip("()"), options)) == 1
        ):
            return found[0], stop
    return None


def _end(pattern: re.Pattern[str], text: str, at: int) -> int:
    return match.end() if (match := pattern.match(text, at)) else at
