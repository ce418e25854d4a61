"""Finding phrases in a question, whatever their inflection, and telling whether it denies them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, cached_property, lru_cache

import snowballstemmer  # type: ignore[import-untyped]

from mcpprobe.spec.features import ALIASES, FEATURES, Feature, FeatureKind

Phrase = tuple[str, ...]

STEMMER = snowballstemmer.stemmer("english")
# A word processor turns a minus sign into any of the dashes. Markup and quotes say nothing.
_DASHES = dict.fromkeys([*range(0x2010, 0x2014), 0x2212], "-")
_PLAIN = {**_DASHES, **dict.fromkeys(map(ord, '`*"\u201c\u201d'), ""), 0x2019: "'", 0x2014: " - "}
_TOKEN = re.compile(
    r"(?P<name>io\.modelcontextprotocol/[\w-]+|\b[a-z]+://|(?<![\w-])-32\d{3}\b|\d{4}-\d\d-\d\d"
    r"|(?i:\b(?:x-)?mcp-(?:session-id|protocol-version|method|name|param|header)\b"
    r"|last-event-id|www-authenticate|x-accel-buffering|http ?\+ ?sse)"
    r"|\b(?:notifications|tools|prompts|resources|tasks|roots|sampling|elicitation|completion"
    r"|logging|server|skills|subscriptions|session|ui|text|application)(?:/[\w-]+)+"
    r"|\b[a-z]*(?:_[a-z]+)+\b|\b[A-Za-z][a-z]+(?:[A-Z][a-z]+)+\b|\b(?:GET|DELETE)\b"
    r"|\b(?:params|capabilities|data)\.[a-z]\w*)"
    r"|(?P<word>\d+\.\d+|[^\W_]+)|(?P<stop>[;,:.?!](?=\s|$)|[()]| - )"
)
_PARTS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|\d+")
_SKIPPED = frozenset({"a", "an", "the", "s"})
_DENIALS = frozenset({"not", "no", "never", "neither", "nor", "without", "rather", "unlike"})
_NEW_CLAUSE = frozenset({"but", "so", "because", "since", "while", "whereas", "then"})
# Words that a stemmer would confuse with others.
_UNSTEMMED = {
    "completion": "COMPLETION",
    "completions": "COMPLETION",
    "initialization": "INITIALIZATION",
    "initialisation": "INITIALIZATION",
    "initial": "INITIAL",
    "initiated": "INITIATE",
    "initiate": "INITIATE",
    "initiates": "INITIATE",
    "stateful": "STATEFUL",
    "resumable": "RESUMABLE",
    "resumability": "RESUMABLE",
    "resumption": "RESUMABLE",
    "responsible": "RESPONSIBLE",
    "responsibility": "RESPONSIBLE",
    "authorization": "AUTHORIZATION",
    "authorisation": "AUTHORIZATION",
    "ids": "id",
    "sent": "send",
    "cancellation": "cancel",
}
_AS_NAME = (
    r"\A\W*(?i:{0})\W*\Z"
    r"|\b{0}(?= (?:request|method|handshake|call|result|response|message|exchange))"
    r"|\b(?i:{0} (?:utility|mechanism|feature))"
    r"|\b(?:an?|the|on|in|during|after|before|via|[Ss]ends?|[Cc]alls?|sending|calling) {0}\b"
    r"|\A(?i:{0})(?:,| then| followed| ->| \u2192)"
    r"|\b(?:its|[Ww]ith|[Uu]sing|Via|answers|to the|of|first) {0}\b"
)
# These methods are English too, so they count only where they are used as names.
_ENGLISH = {
    "initialize": re.compile(_AS_NAME.format("initialize")),
    "ping": re.compile(_AS_NAME.format("ping") + r"|\b(?:[Oo]nly|periodic|sends?|sending) pings\b"),
}
_BY_TOKEN = {
    **{f.name.lower(): f for f in FEATURES.values() if f.kind is not FeatureKind.BEHAVIOUR},
    **{alias.lower() + end: f for alias, f in ALIASES.items() for end in ("", "error")},
}


def plain_dashes(text: str) -> str:
    return text.translate(_DASHES)


@lru_cache(maxsize=256)
def plain(text: str) -> str:
    return " ".join(text.translate(_PLAIN).split())


@lru_cache(maxsize=50_000)
def stem_of(word: str) -> str:
    word = word.lower()
    return _UNSTEMMED.get(word) or str(STEMMER.stemWord(word))


def _tokens(text: str, parts: bool) -> Iterator[tuple[str, str]]:
    """The kind and the form of each token. With `parts`, a name is followed by its words."""
    text = re.sub(r"n't\b|(?<=\bcan)not\b", " not", text).replace("instead of", "rather")
    for match in _TOKEN.finditer(re.sub(r"(?i)json.rpc", "jsonrpc", text)):
        kind, found = str(match.lastgroup), match[0]
        if kind == "name":
            yield kind, found if found in ("GET", "DELETE") else found.lower().replace(" ", "")
            if parts and found[0].isalpha() and not found.isupper():
                own = found.removeprefix("io.modelcontextprotocol/")
                if own != found:
                    yield "name", own.lower()
                yield from (("part", stem_of(part)) for part in _PARTS.findall(own))
        elif kind == "stop" or found.lower() in _NEW_CLAUSE:
            yield "stop", found
        elif found.lower() not in _SKIPPED:
            yield kind, stem_of(found)


@cache
def phrases_of(words: str) -> tuple[Phrase, ...]:
    """Of alternatives with `|` between them."""
    found = (
        tuple(t for kind, t in _tokens(one, False) if kind != "stop") for one in words.split("|")
    )
    return tuple(filter(None, found))


def stems_of(words: Iterable[str]) -> frozenset[str]:
    return frozenset(token for each in words for phrase in phrases_of(each) for token in phrase)


class Passage:
    """A stem, an option or a rationale."""

    def __init__(self, text: str) -> None:
        self.raw, self.text = text, plain(text)
        self.places: dict[str, list[int]] = defaultdict(list)
        self.names: set[str] = set()  # tokens that are spelt as identifiers
        self.words: set[str] = set()  # the others, without the parts of names
        self._clauses: list[int] = []
        self._denied: list[bool] = []
        clause, denying, previous = 0, False, ""
        for kind, token in _tokens(self.text, True):
            if kind == "stop":
                clause, denying = clause + 1, False
                continue
            # "404 Not Found" denies nothing, and "and" begins a new statement.
            if token == "and" or (previous == "not" and token in ("found", "onli")):
                denying = False
            self.places[token].append(len(self._clauses))
            self._clauses.append(clause)
            self._denied.append(denying)
            refuses_to = token == "to" and previous in ("refus", "fail", "declin")
            denying, previous = denying or refuses_to or token in _DENIALS, token
            if kind != "part":
                (self.names if kind == "name" else self.words).add(token)
        self.places = dict(self.places)

    def _starts(self, phrase: Phrase, gap: int) -> list[int]:
        ends = [(at, at) for at in self.places.get(phrase[0], ())[:50]]
        for token in phrase[1:]:
            ends = [
                (start, at)
                for start, end in ends
                for at in self.places.get(token, ())[:50]
                if 0 < at - end <= gap + 1
                and self._clauses[at] == self._clauses[end]
                and (self._denied[at] == self._denied[start] or _DENIALS.intersection(phrase))
            ]
        return [start for start, _ in ends]

    def holds(self, phrase: Phrase, gap: int = 3) -> bool:
        return phrase[0] in self.places and (len(phrase) == 1 or bool(self._starts(phrase, gap)))

    def has(self, words: str, gap: int = 3) -> bool:
        places = self.places
        return any(self.holds(phrase, gap) for phrase in phrases_of(words) if phrase[0] in places)

    def stance(self, words: str) -> tuple[list[Phrase], list[Phrase]]:
        """The alternatives that it asserts, and those that it only denies."""
        asserted: list[Phrase] = []
        denied: list[Phrase] = []
        for phrase in phrases_of(words):
            if phrase[0] in self.places and (starts := self._starts(phrase, 2)):
                (denied if all(self._denied[at] for at in starts) else asserted).append(phrase)
        return asserted, denied

    def asserts(self, words: str) -> bool:
        return bool(self.stance(words)[0])

    @cached_property
    def asserted(self) -> set[str]:
        """The tokens that it does not only deny."""
        return {t for t, places in self.places.items() if not all(self._denied[p] for p in places)}

    @cached_property
    def features(self) -> dict[Feature, bool]:
        """The methods, headers, fields and codes that it names, and whether it asserts each."""
        tokens = {token: _BY_TOKEN[token] for token in self.names if token in _BY_TOKEN}
        for name, pattern in _ENGLISH.items():
            if stem_of(name) in self.words and (
                f"`{name}`" in self.raw or pattern.search(self.text)
            ):
                tokens[stem_of(name)] = FEATURES[name]
        return {
            tokens[token]: not all(self._denied[at] for at in self.places[token])
            for token in sorted(tokens, key=self.places.__getitem__)
        }


@lru_cache(maxsize=256)
def passage(text: str) -> Passage:
    return Passage(text)
