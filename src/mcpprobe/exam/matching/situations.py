"""Whether a stem describes the situation that a probe declares."""

import re
from collections.abc import Callable
from functools import cache

from mcpprobe.exam.matching.phrases import Passage, phrases_of
from mcpprobe.exam.matching.stems import asking_sentence
from mcpprobe.probes.kit.answers import Answers

_THINGS = (
    r"method|tool|resource|prompt|version|capabilit|task|cursor|session|argument|param|header|token"
)
_NEARBY = rf"(?:(?!{_THINGS}|[.?] ).){{0,70}}?"
_NOT = r"(?:\bnot|n't|\bnever|\bno longer|\bcannot)"


def _unknown(thing: str) -> str:
    adjective = (
        r"unknown|non-?existent|unrecogni[sz]ed|unsupported|unimplemented|unregistered|undefined"
        r"|unlisted|made-up|invented|bogus|misspel\w+|mistyped|no such"
    )
    verb = r"exist|implement|have|know|recogni|support|speak|offer|found|find|regist|list|expos"
    return (
        rf"\b(?:{adjective}) (?:(?!{_THINGS})[\w-]+ ){{0,2}}(?:{thing})"
        rf"|\b(?:{thing}){_NEARBY}(?:{_NOT} (?:\w+ )?(?:{verb}|provid|defin|issu|heard)\w*+"
        rf"(?! (?:an?|the|any) )|\blacks\b(?! (?:an?|the|any) )|\bis (?:{adjective}))"
        rf"|{_NOT} (?:{verb})\w* (?:an?|the|that|this) (?:requested |named )?(?:{thing})"
        rf"|\bno (?:{thing}) (?:named|called|(?:of|by|with|at) that)\b"
        rf"|\bserver has no (?:{thing})\b(?! capab)|\b(?:{thing})[^.?]{{0,100}}none of that name"
    )


def _omitted(thing: str) -> str:
    return (
        rf"(?:\b(?:without|omit\w*|missing|lack\w*|no|forg[eo]t\w*|leaves? out|left out|strip\w*"
        rf"|stops? sending)"
        rf"|{_NOT} (?:send|sent|include|carry|set|give|supply|provide)) (?:[\w/.:'-]+ ){{0,3}}"
        rf"[\w/.-]*(?:{thing})|(?:{thing})\S* (?:\w+ ){{0,2}}(?:missing|absent|omitted|left out)"
    )


_BAD = (
    r"invalid|unacceptable|malformed|out.of.range|wrong|bad|illegal|garbage|corrupt\w*|expired"
    r"|revoked|forged|insufficient|too (?:little|few)|fails? (?:\w+ )?validation|violates"
)
_DIFFERS = (
    rf"mismatch|differ|disagree|conflict|{_NOT} (?:match|agree|equal)|header says"
    r"|(?:while|but|and) (?:the|its) (?:[\w-]+ )?body|(?:while|but) (?:\S+ ){0,2}(?:params|_meta)"
)
_UNDECLARED = (
    rf"{_NOT} (?:\w+ )?(?:declar|advertis|opt)|undeclared|(?:declar|advertis)e[sd] (?:no|only)"
    r"|without (?:declaring|advertising)|Capabilities (?:\w+ )?(?:is empty|omits?|lacks?)"
)


def _invalid(thing: str) -> str:
    return (
        rf"\b(?:{_BAD})[ _](?:(?!{_THINGS})[\w-]+ ){{0,2}}(?:{thing})"
        rf"|(?:{thing}){_NEARBY}\b(?:{_BAD})"
    )


def _missing(thing: str) -> str:
    return rf"{_omitted(thing)}|{_NOT} (?:have|present|grant) (?:\S+ ){{0,3}}(?:{thing})"


# For each kind of flaw, the English that says so of a thing.
_FLAWS: dict[str, Callable[[str], str]] = {
    "missing": _missing,
    "unknown": _unknown,
    "invalid": _invalid,
    "mismatched": lambda _: _DIFFERS,
    "undeclared": lambda _: _UNDECLARED,
}

# A refusal on these grounds comes before anything that other probes look at.
_AUTHORIZATION = re.compile(
    r"(?i)(?<!progress )\b(?:tokens?|bearer|OAuth|credentials?|unauth\w+|scopes?)\b"
)
_INTERMEDIARY = re.compile(
    r"(?i)\b(?:must|should|does|do|may|will) (?:\w+ ){1,2}"
    r"(?:gateway|proxy|balancer|firewall|intermediary|CDN|WAF)\b"
)
_ASKS_OF_SERVER = re.compile(r"(?i)\b(?:must|should|does|may|will) (?:[\w-]+ ){1,2}server\b")
_INTERCEPTS = re.compile(
    r"(?i)\b(?:gateway|proxy|balancer|firewall|intermediary) (?:\w+ )?"
    r"(?:return|answer|respond|reject|send|sees|notices|detects|finds)"
)
# "What happens when that is mended?" and "And for a known one?" leave the scenario behind.
_MOVES_ON = re.compile(r"(?i)\b(?:next|then|afterwards?|second|once|now|contrast|other)\b")
_ANOTHER_FAILURE = re.compile(
    r"(?i)\b(?:crash\w*|exception|throws|internal|bug|overload\w*|tim(?:es?|ed) ?out|too large"
    r"|rate.limit\w*)\b|(?:required|wrong|invalid|missing) (?:\w+ )?param|param\w* of the wrong"
)


@cache
def _flaw(kind: str, things: str) -> re.Pattern[str]:
    spelt = (re.sub(r"(?<=[a-z])(?=[A-Z])| ", "[ -]?", thing) for thing in things.split("|"))
    # In `tools/call` and `resources/read`, the word names a method and no tool or resource.
    return re.compile(_FLAWS[kind](rf"(?:{'|'.join(spelt)})(?!s/)"), re.IGNORECASE)


def cues(answers: Answers) -> set[str]:
    """A stem that describes the situation has one of these tokens."""
    needed = answers.topics[:1] or [things for _, things in answers.flaws]
    return {phrase[0] for words in needed for phrase in phrases_of(words)}


def touches(stem: Passage, answers: Answers) -> bool:
    """Whether it has the situation's subject, at least."""
    return any(map(stem.has, answers.topics[:1] or [things for _, things in answers.flaws]))


def has_words_of(stem: Passage, answers: Answers) -> bool:
    """Whether it has every word that the situation needs, though it may say otherwise of them."""
    flawed = "|".join(things for _, things in answers.flaws)
    return all(map(stem.has, filter(None, [*answers.topics, flawed])))


def describes(stem: Passage, answers: Answers) -> bool:
    return (
        all(map(stem.has, answers.topics))
        and not stem.has(answers.unless, gap=1)
        and (
            not answers.flaws
            or any(
                stem.has(things) and _flaw(kind, things).search(stem.text)
                for kind, things in answers.flaws
            )
        )
    )


def is_anothers_answer(stem: Passage) -> bool:
    """Whether it asks what something in front of the server does."""
    asking = asking_sentence(stem.raw)
    intercepts = _INTERCEPTS.search(stem.text) and not _ASKS_OF_SERVER.search(asking)
    return bool(intercepts or _INTERMEDIARY.search(asking))


def may_end_otherwise(stem: Passage, of_authorization: bool) -> bool:
    """Whether something besides the situation could decide the answer."""
    return bool(
        _MOVES_ON.search(asking_sentence(stem.raw))
        or (not of_authorization and _AUTHORIZATION.search(stem.text))
    )


def has_a_failure(stem: Passage) -> bool:
    """Whether it describes a failure that no probe causes, such as a crash."""
    return bool(_ANOTHER_FAILURE.search(stem.text))
