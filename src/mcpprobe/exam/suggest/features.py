"""A text as the features by which it is matched: stems, names and pairs of words."""

import re
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import pairwise

from mcpprobe.exam.matching.phrases import STEMMER, Phrase, passage, plain_dashes
from mcpprobe.spec.features import FEATURES, FeatureKind
from mcpprobe.spec.names import INVALID_PARAMS, METHOD_NOT_FOUND

STOP_WORDS = """
a about according after again all also an and another any are as at be because been before being
both but by can could did do does doing done each either else even ever every for from further
get gets got had has have having he her here his how however i if in instead into is it its itself
just let lets may me might more most must my no nor not now of off on once one only onto or other
our out over own per rather same shall she should since so some still such than that the their them
then there these they this those though through thus to too under until up upon us very was we were
what whatever when where whether which while who whom whose why will with within would yet you your
actually always apply best compliant conformant conforming correct correctly describes
developer engineer following happen happens likely mcp need needs option revision say says scenario
select several simply spec specification statement team true two use used uses using want wants way
"""

# Frequent in any question, though few claims happen to have them.
COMMONPLACE = """
call client user return run open start time work give take make come back go see find keep hand
carry put set add name value code model message protocol jsonrpc post accept support implement
expect allow valid first last new old different way part
"""

# Words that a stemmer would confuse with others: "initiate", "completed", "response", "sever".
UNSTEMMED = {
    "initialize": "initialise initializes initialized initializing initialization initialisation",
    "completion": "completions",
    "responsible": "responsibility responsibilities",
    "severity": "severities severe",
    "shadowing": "",
    "embedding": "embeddings",
    "hosted": "hosting",
    "container": "containers",
    "confirmation": "",
}

# Words that mean the same wherever they stand, so that a rare one does not look significant.
EQUIVALENTS = {
    "response": "reply respond answer",
    "send": "sent emit",
    "refuse": "reject deny refusal",
    "declare": "advertise",
    "argument": "arg",
    "call": "invoke invocation",
    "id": "identifier",
    "field": "member property",
    "latest": "newest",
    "acknowledgment": "ack acknowledge acknowledgement",
    "fail": "failure",
    "subscription": "subscribe",
    "discovery": "discover",
    "extension": "ext",
}

# Words that are at home only where messages are discussed.
ON_THE_WIRE = """
jsonrpc, http, header, status, error, code, request, response, notification, field, id, send,
return, receive, stream, stdio, stdout, stderr, stdin, session, cursor, capability, handshake,
initialize, payload, body, uri, schema, task, cancel, progress, subscription, elicitation, ping,
batch, endpoint, method, refuse, declare, argument, base64, pagination, autocomplete
"""

# Subjects of MCP exams that no exchange with a server can show.
OFF_THE_WIRE = """
governance, governs, foundation, steering, maintainer, working group, sep process, donate, licence,
license, trademark, anthropic, openai, vendor lock, adoption, ecosystem, a2a, agent to agent,
marketplace, registry, server json, npm, pypi, publish, sdk tier, roadmap, certification, analogy,
usb, inspired, motivation, business, cost, pricing, budget, latency target, benefit, advantage,
owasp, nsa, nist, gdpr, compliance, regulation, policy, posture, threat model, poisoning, injection,
rug pull, shadowing, supply chain, typosquat, exfiltrate, malicious, sandbox, least privilege,
egress, firewall, dlp, pii, audit, siem, incident response, secret manager, vault, rotate,
untrusted, trust, consent, approval, approve, human in the loop, confirmation, dialog, ux,
user experience, display, host, context window, system prompt, token budget, hallucinate, fine tune,
embedding, rag, model controlled, application controlled, application driven, user controlled,
who decides, responsible, skill, agent, feature, mitigation, startup, architecture, aggregate,
orchestrate, framework, decorator, library, language, python, typescript, ide, inspector,
config file, configuration file, install, docker, container, kubernetes, deploy, monitor, dashboard,
unit test, documentation, design, practice, guideline, boundary, granularity, organisation,
organization, enterprise, company, purpose of mcp, primary purpose, main purpose, role of, problem,
workflow, metric, scaling, sdk, acp, who picks, who chooses, who controls, primitive, differ from,
to the model, model see, abuse, rest api, restful, in rest, rest principle, jwt, tls,
evaluation, attack, threat, risk, typically, commonly, most important, most effective
"""

# Courses on MCP teach the web first. A question that has one of these, and none of MCP's own
# words, is about HTTP or REST as such.
OF_THE_WEB = """
http, https, rest, restful, api, status code, status line, request line, header, hateoas, cookie,
idempotent, stateless, statelessness, tcp, representation, media type, form submission
"""
OF_MCP = """
mcp, jsonrpc, tool, prompt, stdio, stdout, stdin, stderr, streamable, sse, stream, event,
notification, capability, elicitation, sampling, task, subscription, cursor, token, origin, session,
progress, log, cancel, root, schema, batch, ping, oauth, scope, initialize, handshake, completion,
page, skill, endpoint, revision, protocol version, modern, legacy, extension, authorization server,
issuer, redirect uri, pkce, rebinding, metadata document, resource metadata, read resource, retry,
base64, proxy, gateway, replica, icon, iframe, spec, specification, conforming, compliant
"""

_STOP_WORDS = frozenset(STOP_WORDS.split())
_UNSTEMMED = {
    form: word.upper() for word, forms in UNSTEMMED.items() for form in (word, *forms.split())
}
_EQUIVALENTS = {
    STEMMER.stemWord(other): STEMMER.stemWord(word)
    for word, others in EQUIVALENTS.items()
    for other in others.split()
} | {"ids": "id"}
_NOISE = re.compile(r"https?://\S+|\b\d{4}-\d\d-\d\d\b|['\u2019]s\b")
_IDENTIFIER = re.compile(r"\b(?:[a-z]+(?:[A-Z][a-z]+)+|[a-z]+(?:_[a-z]+)+|_meta|GET|POST|DELETE)\b")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_ERROR_CODE = re.compile(r"(?<!\d)-32\d{3}\b")
_HTTP_STATUS = re.compile(r"\b(?:20[0-4]|40\d|41[05]|429|50[0-4])\b")
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z][a-z])")
# These words name a code, and say nothing about what was invalid or not found.
_ERROR_NAMES = {"invalid params": INVALID_PARAMS, "method not found": METHOD_NOT_FOUND}

# What a piece of notation says in words.
_NOTATION = {
    r"\.\./": "confined",
    r"\[\s*\]": "empty array",
    r"\{\s*\}": "empty",
    # An example's name for a tool: snake case, but not one of the protocol's own values.
    r"(?<![\w/])(?!input_required|list_changed)[a-z]+_[a-z0-9_]+\b": "tool",
}


@dataclass(frozen=True)
class Features:
    words: frozenset[str]  # stems, without those of stop words
    names: frozenset[str]  # methods, headers and field names, whole
    pairs: frozenset[str]  # neighbouring words
    codes: frozenset[str]  # error codes and HTTP statuses
    on_the_wire: frozenset[Phrase]
    off_the_wire: frozenset[Phrase]
    of_the_web: bool
    of_mcp: bool


@lru_cache(maxsize=20_000)
def _stem(word: str) -> str:
    if word in _UNSTEMMED:
        return _UNSTEMMED[word]
    stem = str(STEMMER.stemWord(word))
    return _EQUIVALENTS.get(stem, stem)


def _split(text: str) -> list[str]:
    text = re.sub(r"n['\u2019]t\b", " not", _HUMP.sub(" ", text))
    text = re.sub(r"json.rpc", "jsonrpc", text.lower())
    return re.findall(r"[a-z0-9]+", text)


def _phrases(listed: str) -> list[Phrase]:
    return [tuple(map(_stem, _split(phrase))) for phrase in listed.split(",")]


@cache
def _phrase_set(listed: str) -> frozenset[Phrase]:
    return frozenset(_phrases(listed))


@cache
def commonplace() -> frozenset[str]:
    return frozenset(map(_stem, COMMONPLACE.split())) | {"`tools/call`", "call tool"}


def features(text: str) -> Features:
    dated = len(set(_DATE.findall(text))) > 1
    text = _NOISE.sub(" ", plain_dashes(text).replace("io.modelcontextprotocol/", " "))
    for name, code in _ERROR_NAMES.items():
        text = re.sub(rf"(?i)\b{name}\b", f" error {code} ", text)
    split = _split(text)
    stems = [_stem(word) for word in split]
    phrases = {tuple(stems[at : at + size]) for size in (1, 2, 3, 4) for at in range(len(stems))}
    words = [stem for word, stem in zip(split, stems, strict=True) if word not in _STOP_WORDS]
    terms = [term for term in passage(text).features if term.kind is not FeatureKind.FIELD]
    codes = {term.name.lstrip("-") for term in terms if term.kind is FeatureKind.ERROR_CODE}
    names = {term.name for term in terms if term.kind is not FeatureKind.ERROR_CODE}
    meanings: set[str] = set()
    if undefined := set(_ERROR_CODE.findall(text)) - set(FEATURES):
        codes |= {code.lstrip("-") for code in undefined}
        meanings.update([_stem("reserved"), _stem("range")])
    if dated:
        meanings.add(_stem("version"))
    for pattern, meant in _NOTATION.items():
        if re.search(pattern, text):
            meanings.update(map(_stem, meant.split()))
    return Features(
        frozenset(meanings.union(words)),
        frozenset(f"`{name}`" for name in names.union(_IDENTIFIER.findall(text))),
        frozenset(" ".join(sorted(pair)) for pair in pairwise(words)),
        frozenset(codes.union(_HTTP_STATUS.findall(text))),
        _phrase_set(ON_THE_WIRE) & phrases,
        _phrase_set(OFF_THE_WIRE) & phrases,
        bool(_phrase_set(OF_THE_WEB) & phrases),
        bool(terms or _phrase_set(OF_MCP) & phrases),
    )
