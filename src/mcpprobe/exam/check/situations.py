"""Whether a stem describes the situation that a probe brings about.

The author cited the record for this question, so it is taken to be about it, unless the stem
describes some other situation: "a method's handler crashes" is no unknown method.
"""

import re

from mcpprobe.exam.check.answers import plain
from mcpprobe.exam.check.stems import asking_sentence
from mcpprobe.exam.suggest import suggest

_THINGS = r"method|tool|resource|prompt|version|capabilit|task|cursor|session|argument|param|header"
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
        rf"(?:\b(?:without|omit\w*|missing|lack\w*|no|forg[eo]t\w*|leaves? out|left out|strip\w*)"
        rf"|{_NOT} (?:send|sent|include|carry|set|give|supply|provide)) (?:[\w/.'-]+ ){{0,3}}"
        rf"[\w/.-]*(?:{thing})|(?:{thing})\S* (?:\w+ ){{0,2}}(?:missing|absent|omitted|left out)"
    )


_MISMATCH = (
    rf"mismatch|differ|disagree|{_NOT} (?:match|agree)|header says|while the body|but the body"
)
_BAD = r"invalid|unacceptable|malformed|out.of.range|wrong|bad|illegal|garbage|fails? validation"
_UNDECLARED = rf"{_NOT} (?:\w+ )?(?:declar|advertis)|undeclared|declare[sd] no|without declaring"
_VERSION_HEADER = r"protocol-version|version header"
_METHOD = rf"{_unknown('method')}|{_NOT} implement(?:ed)?\b(?! (?:an?|the|any) )"
_NO_VERSION = rf"{_unknown('version|revision')}|version (?:\S+ )?(?:19|20[3-9])\d\d-"
_NO_RESOURCE = rf"{_unknown('resource|URI')}|missing resource(?!s/)"
_NO_TASK = _unknown("task")
_BAD_CURSOR = rf"{_unknown('cursor')}|(?:{_BAD}) (?:\w+ )?cursor"
_BAD_LEVEL = rf"{_unknown('(?:log )?level')}|(?:{_BAD}) (?:\w+ )?level|level that is not"
_NO_SESSION_ID = _omitted("session[ -]id|its id")
_ENDED = (
    r"\b(?:expired|terminated|ended|deleted|closed|stale|unknown) (?:Mcp-)?session"
    r"|(?:terminat|end|delet|expir|clos)\w* (?:an?|the|its|that) (?:\w+'s )?session"
    r"|session(?:[ -]id)?(?:(?!token|\. ).){0,40}?\b(?:(?:has|had|was|is|been|server|already|it) "
    r"(?:expired|terminated|ended|deleted)|expires|no longer)|no record of (?:that|the) session"
)
_TOKEN = r"(?:(?:OAuth|access|bearer) )*(?<!progress )(?<!refresh )token"
_NO_TOKEN = (
    rf"(?:\b(?:without|omit\w*|missing|lack\w*|no)|{_NOT} (?:send|include|carry|present))"
    rf" (?:(?:an?|any|its|the) )?(?:{_TOKEN}|credentials|Authorization header)"
    rf"|{_TOKEN} is (?:missing|absent)(?=[.,?])|\bunauthenticated"
)
_UNUSABLE = r"invalid|expired|revoked|made-up|forged|bogus|unknown"
_BAD_TOKEN = (
    rf"\b(?:{_UNUSABLE}) {_TOKEN}|{_TOKEN} (?:that |which )?(?:is|has|was)(?: been)? "
    rf"(?:{_UNUSABLE})\b(?! (?:scope|for))"
)
_OTHER_AUDIENCE = (
    r"\b(?:for|to) (?:another|a different|some other) (?:MCP )?(?:resource|server|audience|service)"
    r"|\b(?:wrong|another|different) audience|\baudience (?:\w+ )?(?:is|names) (?:another|a differ)"
)
_LITTLE_SCOPE = (
    r"\b(?:insufficient|too little|too few|lack\w*|without|missing|invalid)[ _]"
    r"(?:(?!token)[\w:.-]+ ){0,3}(?:scope|permission)|scopes? (?:is|are) (?:insufficient|too)"
    rf"|{_NOT} (?:have|carry|include|grant) (?:(?!token)[\w:.-]+ ){{0,3}}scope"
)

# Every pattern of an entry must be found in the stem.
_CUES: dict[str, tuple[str, ...]] = {
    "auth.audience": (_TOKEN, _OTHER_AUDIENCE),
    "auth.insufficient-scope-403": (_LITTLE_SCOPE,),
    "auth.insufficient-scope-challenge": (_LITTLE_SCOPE,),
    "auth.invalid-token-401": (_BAD_TOKEN,),
    "auth.invalid-token-challenge": (_BAD_TOKEN,),
    "auth.protected": (_NO_TOKEN,),
    "auth.token-on-every-request": (_NO_TOKEN, "session"),
    "auth.unauthenticated-401": (_NO_TOKEN,),
    "batch.notifications-only": ("batch", r"(?:only|of) notifications"),
    "capabilities.undeclared-method-error": (rf"server{_NEARBY}(?:{_UNDECLARED})", "/list"),
    "completion.invalid-params": ("complet(?:ion|ing)", _unknown("prompt")),
    "completion.unsupported-32601": ("completion", rf"{_UNDECLARED}|{_NOT} support|without"),
    "headers.invalid-characters": (
        "header",
        r"non-ASCII|control char|invalid char|outside .{0,20}ASCII",
    ),
    "headers.method-mismatch": ("Mcp-Method", _MISMATCH),
    "headers.method-missing": (_omitted("Mcp-Method"),),
    "headers.name-malformed-base64": ("Mcp-Name", "Base64", _BAD),
    "headers.name-mismatch": ("Mcp-Name", _MISMATCH),
    "headers.name-missing": (_omitted("Mcp-Name"),),
    "headers.names-case-insensitive": (r"header names?\b", r"(?:lower|upper|letter).?case"),
    "headers.param-mismatch": ("Mcp-Param", _MISMATCH),
    "headers.param-missing": (
        _omitted("Mcp-Param"),
        r"\b(?:gives|has|with|carries)\b.{0,80} argument",
    ),
    "headers.protocol-version-mismatch": (_VERSION_HEADER, _MISMATCH),
    "headers.protocol-version-missing": (_omitted(_VERSION_HEADER),),
    "http.client-response-202": (r"client (?:POSTs|sends) (?:an?|its) (?:JSON-RPC )?response",),
    "http.get-delete-405": (r"(?-i:\b(?:GET|DELETE)\b)",),
    "http.get-stream-or-405": (r"(?-i:\bGET\b)", r"stream|SSE"),
    "http.last-event-id-ignored": ("Last-Event-ID", r"(?-i:\bPOST)"),
    "http.method-not-found-404": (_METHOD,),
    "http.notification-202": (r"(?:POST\w*|sends?|accept\w*|receives?) (?:\S+ ){0,3}notification",),
    "http.origin-403": (r"\bOrigin\b", rf"foreign|{_BAD}|{_NOT} (?:\w+ )?(?:accept|allow)|evil"),
    "http.protocol-version-absent-default": (_omitted(_VERSION_HEADER),),
    "http.protocol-version-invalid-400": (_VERSION_HEADER, rf"{_NO_VERSION}|{_BAD}|unsupported"),
    "http.session-header-ignored": (r"(?:sends?|carr\w+|includes?|with) (?:\S+ ){0,2}Mcp-Session",),
    "jsonrpc.invalid-request": (rf"{_NOT} a (?:valid )?(?:JSON-RPC )?request|invalid request",),
    "jsonrpc.parse-error": (
        rf"(?:{_NOT} (?:valid )?|(?:invalid|malformed|truncated) )JSON(?!-| Schema)"
        rf"|unpars|{_NOT} (?:be )?parse",
    ),
    "jsonrpc.unknown-method": (_METHOD,),
    "logging.invalid-meta-level": (_BAD_LEVEL,),
    "logging.set-level-invalid": (_BAD_LEVEL,),
    "meta.client-info-optional": (_omitted(r"client ?Info"),),
    "meta.missing-capability-error": (
        _UNDECLARED,
        r"capabilit|elicitation|sampling",
        "request|client",
    ),
    "meta.missing-client-capabilities": ("_meta", _omitted(r"client(?:'s)? ?Capabilities")),
    "meta.missing-protocol-version": ("_meta", _omitted(r"protocol ?Version")),
    "mrtr.missing-input-asked-again": ("retr(?:y|ies)", _omitted("answer|inputResponse")),
    "pagination.invalid-cursor": (_BAD_CURSOR,),
    "prompts.missing-argument": ("prompt", _omitted("argument|value for it")),
    "prompts.unknown-name": (_unknown("prompt"),),
    "removed.core-methods": (
        r"(?:sends?|calls?) (?:an? )?(?:ping|logging/setLevel|resources/\w*subs)",
    ),
    "resources.not-found-32002": (_NO_RESOURCE,),
    "resources.not-found-32602": (_NO_RESOURCE,),
    "session.missing-id-400": (_NO_SESSION_ID, r"requir|stateful"),
    "session.terminated-404": (_ENDED,),
    "tasks.ext.create-result": (r"(?:creates?|starts?|as) a task", "resultType"),
    "tasks.ext.get-unknown-id": (_NO_TASK,),
    "tasks.ext.listen-needs-capability": ("subscri", "task", _UNDECLARED),
    "tasks.ext.methods-need-capability": ("tasks/(?:get|update|cancel)", _UNDECLARED),
    "tasks.ext.name-header-mismatch": ("Mcp-Name", _MISMATCH),
    "tasks.ext.removed-methods": ("tasks/result",),
    "tasks.ext.update-cancel-unknown-id": (_NO_TASK,),
    "tasks.get-method": (_NO_TASK,),
    "tasks.legacy.cancel-terminal": ("cancel", r"already|has (?:ended|completed|failed)|terminal"),
    "tasks.legacy.forbidden-tool-32601": ("task", "forbidden"),
    "tasks.legacy.get-unknown-id": (_NO_TASK,),
    "tasks.legacy.list-invalid-cursor": (_BAD_CURSOR,),
    "tasks.legacy.required-tool-32601": (r"taskSupport\W+(?:is )?required|only as a task",),
    "tools.execution-error-in-result": (
        r"\btool",
        r"(?:API|upstream|database|logic|execution|handler|tool|work) (?:\w+ )?"
        r"(?:fail|throws|raises|is down|times out)",
    ),
    "tools.invalid-arguments-is-error": (
        r"\btool",
        rf"(?:{_BAD}) (?:\w+ )?(?:argument|value|input)"
        rf"|(?:argument|value|input){_NEARBY}(?:{_BAD})",
    ),
    "tools.malformed-call-error": ("tools/call", rf"names no tool|{_omitted('name')}"),
    "tools.unknown-tool-error": (_unknown(r"tool(?!s/)"),),
    "version.unsupported-error": (_NO_VERSION,),
    "version.unsupported-error-data": (_NO_VERSION,),
}

# A refusal on these grounds comes before anything that the other probes look at.
_AUTHORIZATION = re.compile(
    r"(?i)(?<!progress )\b(?:tokens?|bearer|OAuth|credentials?|unauth\w+|scopes?)\b"
)
_INTERCEPTED = re.compile(
    r"(?i)\brate.limit"
    r"|\b(?:gateway|proxy|balancer|firewall) (?:\w+ )?(?:return|answer|respond|reject|send)"
)
# The answer may come from elsewhere than a protected MCP endpoint.
_UNGUARDED = re.compile(
    r"(?i)authorization server|(?:token|registration) endpoint|upstream|metadata|well-known"
    r"|\b(?:public|open|unprotected|anonymous|optional|preflight|refresh\w*)\b"
    rf"|(?:{_NOT}|\bno|\bwithout) (?:\w+ )?(?:protected|auth(?:orization|entication)\b(?! header))"
)
_GUARDED = re.compile(r"(?i)protect|\bauthorized|OAuth|(?:requir|need)\w* (?:auth|an? .{0,7}token)")
# Ways for a request to fail that no entry above stands for.
_ANOTHER_FAILURE = re.compile(
    r"(?i)\b(?:crash\w*|exception|throws|internal|bug|overload\w*|tim(?:es?|ed) ?out|too large)\b"
    r"|(?:required|wrong|invalid|missing) (?:\w+ )?param|param\w* of the wrong"
)
_EMPTY_WORDS = re.compile(
    r"(?i)\b(?:what|which|how|is|are|does|do|should|must|will|the|an?|in|at|under|per|with|here|this"
    r"|case|MCP|JSON-RPC|HTTP|revision|spec\w*|server|client|error|code|status|result|type|back"
    r"|conforming|expected|return\w*|answer\w*|respon\w+|repl\w+|sen[dt]s?|gets?|comes?|use[ds]?)\b"
    r"|[\W\d]+"
)


def describes(stem: str, probe: str) -> bool:
    cues, text = _CUES.get(probe), plain(stem)
    return cues is not None and all(re.search(cue, text, re.IGNORECASE) for cue in cues)


def described_by(stem: str) -> list[str]:
    return [probe for probe in _CUES if describes(stem, probe)]


def candidates(stem: str) -> list[str]:
    """The probes that a stem may be about. One with no words of its own is about its citation."""
    if not _EMPTY_WORDS.sub("", stem):
        return []
    return described_by(stem) or [suggestion.probe for suggestion in suggest(stem)]


def may_be_about(stem: str, probe: str) -> bool:
    """False when the stem describes the situations of other probes, and not this one's."""
    described = described_by(stem)
    if re.search(_NO_SESSION_ID, plain(stem), re.IGNORECASE):
        described.append("session.missing-id-400")
    return not described or probe in described


def is_only_about(stem: str, probe: str) -> bool:
    # "What happens when that is mended?" and "And for a known one?" leave the scenario behind.
    moves_on = re.search(
        r"(?i)\b(?:instead|next|then|afterwards?|retry|second|once|now|contrast|other)\b",
        asking_sentence(stem),
    )
    if moves_on or _INTERCEPTED.search(stem):
        return False
    if probe.startswith("auth."):
        may_be_served = describes(stem, "auth.protected") and not _GUARDED.search(stem)
        return describes(stem, probe) and not may_be_served and not _UNGUARDED.search(stem)
    is_open = not described_by(stem) and not _ANOTHER_FAILURE.search(stem)
    return (describes(stem, probe) or is_open) and not _AUTHORIZATION.search(stem)
