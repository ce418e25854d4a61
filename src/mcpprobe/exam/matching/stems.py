"""What a stem asks: about which revisions, and whether it wants the statement that is false."""

import re
from functools import lru_cache

from mcpprobe.exam.matching.phrases import plain
from mcpprobe.spec.revisions import HANDSHAKE, PROTOCOL

_REVISION = re.compile(
    r"(?i)(?:\b(?P<before>before|prior to|earlier than|older than|until|up to|through|after"
    r"|since|as of|from|starting (?:with|in|from)) (?:(?:the|MCP|protocol|revision|version) )*)?"
    rf"(?P<revision>{'|'.join(PROTOCOL)})"
    r"(?P<after> (?:(?:and|or) (?:later|newer|earlier|older)|onwards?)\b)?"
)
_CONTRASTED = re.compile(
    r"(?i)\b(?:unlike|in contrast (?:to|with)|compared (?:to|with)|as opposed to|rather than)"
    rf" (?:(?:in|the|MCP|protocol|revision|version) )*(?:{'|'.join(PROTOCOL)})"
)
# Of the past, unlike "Which method is used to subscribe?".
_USED_TO = r"(?<!\bis )(?<!\bare )(?<!\bbe )(?<!ly )(?<!often )(?<!\bnot )used to"
_SHOUTED = re.compile(r"\b(?:(?<!MUST )(?<!SHOULD )NOT|EXCEPT|FALSE|NEVER|LEAST|INCORRECT|WRONG)\b")
_SENTENCE_END = re.compile(r"(?<=[.?!]) (?=[A-Z])")
_ASKS = re.compile(r"(?i)\b(?:which|what|how|why|where|all of|each of|select|choose|pick)\b")
# What follows these describes the situation, as in "a method that does not exist".
_SITUATION = re.compile(
    r"(?i)\b(?:when|if|whose|after|because|that(?! (?:an? |the )?(?:\w+ )?(?:server|client)s?\b))\b"
    r"|\b(?:method|tool|version|resource|prompt|capability)s? (?:it|the server) (?=does|has)"
)
_NEGATIVE = re.compile(
    r"(?i)\b(?:not(?! found)|never|cannot|no longer|except)\b|n't\b"
    r"|\b(?:is|are|be|was) (?:an? )?(?:wrong|invalid|false|untrue)\b"
)
_NEGATIVE_ANYWHERE = re.compile(
    r"(?i)\b(?:incorrect\w*|violat\w+|non-?(?:conform|complian)\w+|(?<!at )least|mistake\w*"
    r"|avoid\w*"
    r"|forbid\w*|prohibit\w*|disallow\w*|retire\w*|remov\w+"
    r"|(?:was|were|been) dropped|drops?\W*$|deprecat\w+|replac\w+"
    rf"|bugs?|buggy|faulty|broken|breaks?|misconception|myth|formerly|previously|{_USED_TO}"
    r"|(?:must|should|may)(?: not|n't| never)|(?:wrong|false) (?:answer|statement|code|status))\b"
)
# Here such a word tells what happens to a connection or an item, or what a client wants to do.
_EVERYDAY = re.compile(
    r"(?i)\bbroken (?=(?:\w+ ){0,2}(?:stream|connection)s?\b)"
    r"|\b(?:stream|connection|network) (?:breaks|(?:is|was|has been) (?:broken|dropped))\b"
    r"|\b(?:an?|its|one) (?:tool|prompt|resource|root) (?:is|was|has been) (?:\w+ or )?removed\b"
    r"|\badded or removed\b|\bleast (?=severe|important)|\bto avoid (?!in\b|when\b)(?=\w)"
    r"|(?<=\bhow )(?:does|can|should) (?:an?|the) (?:client|server|host) (?:avoid|remove|replace)"
)
_ODD_ONE = re.compile(
    r"(?i)\bodd one\b|\ball but one\b|\b(?:one|two|three) of (?:these|the following)\b"
    r"[^.?]{0,100}\b(?:wrong|false|incorrect|not|violat\w+)\b"
)
_ODD_ONE_OUT = re.compile(
    r"(?i)\bwhich\b[^?]{0,60}\b(?:is|are) not (?:an?|one|part|true|among|included|sent)\b"
    r"(?! (?:required|mandatory|MUST|new|current))|\ball of\b.*\bexcept\b"
)
_FAULTY_SERVER = re.compile(
    r"(?i)\b(?:buggy|faulty|broken|misbehaving|non-?(?:conform|complian)\w+) (?:\w+ )?server"
)
_DIAGNOSIS = re.compile(
    r"(?i)\bwhat(?: is|'s| goes| went) wrong\b"
    r"|\bwhat(?: is|'s) the (?:\w+ ){0,2}(?:mistake|flaw|bug|problem|defect|cause|weakness)\b"
    r"|\bwhy\b.*\b(?:fail|break|forbid|prohibit|wrong|invalid|violat|reject)"
)
_HANDSHAKE_ERA = re.compile(r"(?i)\b(?:handshake|legacy)[ -]era\b")
_OF_THE_PAST = re.compile(
    r"(?i)\b(?:legacy|dual-era|backwards?[ -]compat\w*|formerly|previously|originally"
    rf"|{_USED_TO}|fall(?:s|ing)?[ -]?back|(?:server|client) is old(?:er)?"
    r"|historical\w*|migrat\w+|upgrad\w+|port(?:ed|ing)|pre-20\d\d|no longer (?:exist|part|in)\w*"
    r"|(?:old|older|earlier|previous|prior|original) (?:[\w+-]+ )?"
    r"(?:revision|version|spec|client|server|protocol|era|transport|SDK|design)\w*"
    r"|(?:what|which|how) (?:[\w-]+ ){0,3}did|what (?:happened to|became of)"
    r"|removed|retired|deprecated|replace[ds]|superseded)\b"
)


def sentences(text: str) -> list[str]:
    return _SENTENCE_END.split(plain(text))


@lru_cache(maxsize=16)
def asking_sentence(stem: str) -> str:
    every = sentences(stem)
    return next((s for s in reversed(every) if "?" in s), every[-1])


@lru_cache(maxsize=16)
def asks_for_the_fault(stem: str) -> bool:
    """As in "What is wrong here?", whose key may give either the rule or the breach of it."""
    return bool(_DIAGNOSIS.search(asking_sentence(stem)))


@lru_cache(maxsize=16)
def is_negated(stem: str) -> bool:
    """Whether the key may be something that a conforming server does not do."""
    asking = _EVERYDAY.sub("", asking_sentence(stem))
    if _SHOUTED.search(asking) or _NEGATIVE_ANYWHERE.search(asking) or _FAULTY_SERVER.search(stem):
        return True
    if _ODD_ONE.search(stem):
        return True
    start = _ASKS.search(asking)
    main_clause = _SITUATION.split(asking[start.start() if start else 0 :])[0]
    # "Which of these is a reply that is not allowed?" and "When X, ... all of these except:"
    ending = re.search(r"(?i)\bnot (?:be )?(?:allowed|permitted|correct|true)\b|\bexcept\b", asking)
    return bool(_NEGATIVE.search(main_clause) or ending)


def asks_for_the_odd_one(stem: str) -> bool:
    """As in "Which is NOT a transport?", and unlike "What must a server not send?"."""
    return bool(_ODD_ONE_OUT.search(asking_sentence(stem)))


def without_negation(stem: str) -> str:
    return re.sub(r"(?i)\b(?:not|except)\b", "", plain(stem))


def looks_back(stem: str) -> bool:
    """Whether it is about an earlier revision that it may not name, or about what changed."""
    text = _EVERYDAY.sub("", plain(stem))
    return bool(_OF_THE_PAST.search(text) or _CONTRASTED.search(text))


def revisions_named(text: str) -> list[str]:
    return [revision for revision in PROTOCOL if revision in plain(text)]


def revisions_meant(stem: str) -> list[str]:
    """Those named, and those that a phrase such as "before 2026-07-28" covers, but no contrast."""
    meant = set(HANDSHAKE if _HANDSHAKE_ERA.search(stem) else ())
    dated = _CONTRASTED.sub("", plain(stem)) if revisions_named(stem) else ""
    for match in _REVISION.finditer(dated):
        named = match["revision"]
        before, after = ((match[side] or "").lower() for side in ("before", "after"))
        earlier = {revision for revision in PROTOCOL if revision < named}
        later = {revision for revision in PROTOCOL if revision > named}
        if before.startswith(("before", "prior", "earlier", "older")):
            meant |= earlier or {named}
        elif before in ("until", "up to", "through") or after.endswith(("earlier", "older")):
            meant |= earlier | {named}
        elif after or before.startswith(("since", "starting", "after")):
            meant |= later | {named}
        else:
            meant.add(named)
    return sorted(meant)
