"""How exam authors say what the catalogue says in other words. No entry names a probe."""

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

# A word of the catalogue, and the words and phrases that stand for it. Inflection does not matter.
SYNONYMS = {
    "202": "accepted with no body",
    "400": "bad request",
    "401": "unauthorized",
    "403": "forbidden",
    "405": "method not allowed",
    "acknowledgment": "confirm",
    "altered": "tamper, modify, forge, edit, integrity, hmac, flip, signed, manipulate",
    "apps": "user interface, ui, widget, iframe, interactive view, mcp app",
    "argument": "parameter, param",
    "ascii": "printable, visible characters",
    "audience": "resource indicator, 8707, aud, confused deputy, issued for, minted for, "
    "intended for, another server, different server, different resource, another resource",
    "auth": "oauth, authorization, authorisation, authenticate, bearer, access token, credential, "
    "unauthenticated, protected resource",
    "base64": "non ascii, sentinel, accented",
    "batch": "array of requests, json array, one array, several requests, multiple requests",
    "blob": "binary, bytes, png, pdf, jpeg",
    "broadcast": "several streams, sse connections, multiple streams, two streams, both streams, "
    "every stream, all streams, open streams",
    "buffering": "nginx, reverse proxy",
    "caching": "cache, cacheable, ttl, freshness, fresh for, stale, cdn",
    "cancel": "abort, abandon, stop button, call off",
    "capability": "declare, undeclared",
    "case": "lowercase, uppercase, capitalisation, capitalization, casing",
    "challenge": "www authenticate",
    "change": "added, adds, update, new tool",
    "close": "disconnect, hang up, hangs up, drop, shut down, shutdown, broken, ends it",
    "completion": "autocomplete, autocompletion, auto complete, typeahead, type ahead, suggestion",
    "confined": "traversal, dot segments, dot dot, escape the, etc passwd, outside the",
    "conforms": "valid against, validate against, match the schema, satisfy, adhere",
    "cursor": "continuation token, page token",
    "custom": "own error, application defined, application specific, vendor",
    "declare": "announce, opt in, undeclared",
    "decline": "user refuses, user rejects, dismiss, says no",
    "default": "presume, assume, fall back",
    "discovery": "find out, locate, learn",
    "dual": "both eras, older client, legacy client, old client",
    "durable": "stored, persist, immediately, right after, straight after, race",
    "earlier": "previous, prior, preceding, last call, last request",
    "echo": "same id, same version, unchanged, id back, as received, repeat, correlate, mirror, "
    "copy",
    "elicitation": "elicit, ask the user, asks the user, user input, input from the user, "
    "prompt the user, from the user",
    "empty": "no body, no content",
    "error": "error code, which code, what code",
    "execution": "inside a tool, while running, business logic, upstream api, downstream api, "
    "runtime, backend",
    "exit": "shut down, shutdown, process end, quit, eof, end of file, sigterm",
    "extension": "vendor prefix, reverse dns",
    "fail": "throw, exception, crash, goes wrong, outage, times out, is down",
    "fallback": "fall back, degrade, text only, cannot render",
    "filter": "opt in, asked for, notification types, kinds of notification",
    "finished": "terminal, final, already completed, already succeeded, has completed, has ended, "
    "after completion, after the response, already answered, already been answered, "
    "already responded, too late",
    "flat": "nested, primitive type, primitive properties, primitives or",
    "folder": "directory",
    "format": "naming, characters, syntax, allowed name, valid name, well formed",
    "https": "tls, plain http, unencrypted",
    "ignore": "disregard, no effect, no difference, discard, silently drop, no attention, "
    "nothing, no op",
    "increasing": "greater than, monotonic, decrease, backwards, go down, go up, rise, lower than",
    "independent": "per connection, vary, every connection, different connections, two connections",
    "info": "identify itself, identifies itself, identity, name and version",
    "initialize": "handshake",
    "instructions": "guidance, usage hints, how to use",
    "insufficient": "too little, under scoped, step up, not enough, lacks the scope, only grants",
    "invalid": "malformed, bad, garbage, corrupt, garbled, illegal, unacceptable, wrong type, "
    "out of range, not valid, nonsense, fail validation, wrong format",
    "issuer": "iss, mix up, 9207",
    "latest": "most recent, highest",
    "level": "severity, verbosity, warning",
    "local": "localhost, loopback",
    "log": "logger, severity, verbosity, syslog, warning, notifications message",
    "media": "image, audio, picture, screenshot",
    "metadata": "well known, 9728, 8414",
    "mime": "media type, content type",
    "mismatch": "not the same, disagree, not match, conflict, contradict, inconsistent, "
    "but the body, while the body, but its body, while its body, body says, body names",
    "missing": "absent, omit, without, lack, leave out, left out, leaves off, forget, forgot, "
    "strip, neglect, never sent, not include, not send, not supply, not provide, carries no, "
    "has no, with no, skip, not pass, not set, left off, gives no, adds no, sends no, "
    "never reaches",
    "mrtr": "multi round trip, input required, request state, input requests, input responses",
    "negotiate": "agree, counter offer, settle on",
    "newline": "line break, delimit, delimiter, framing, framed, pretty print, one line, "
    "multi line, line feed",
    "notification": "notify, fire and forget, one way, no id, without an id",
    "offer": "propose, counter, suggest",
    "optional": "not required, not mandatory, may omit, left out",
    "order": "deterministic, sort, shuffle, sequence, reorder",
    "origin": "dns rebinding, cross site, web page, website, browser",
    "pagination": "page, paging, paginate, cursor, continuation token",
    "parse": "not json, not valid json, invalid json, malformed json, truncated, unparseable, "
    "unparsable, syntax error, broken json",
    "passthrough": "pass through, forward, relay, upstream, pass along, passes on",
    "ping": "liveness, keepalive, keep alive, heartbeat, still alive, health check, responsive",
    "pkce": "code challenge, s256, code verifier, proof key",
    "progress": "percent, percentage, how far",
    "range": "allocate, allocation, reserved, application defined, application specific",
    "read": "fetch, retrieve",
    "refuse": "turn away, turn down, block",
    "registration": "register a client, register itself, dcr, 7591",
    "related": "same call, same request, own stream, which stream, originating request",
    "removed": "gone, no longer, retired, dropped from, eliminated, abolished",
    "request": "ask",
    "required": "mandatory, compulsory, obligatory",
    "result": "return",
    "resume": "resumability, resumable, reconnect, redeliver, redelivery, replay, pick up, "
    "catch up, missed, last event id",
    "retry": "resend, re send, resubmit, reissue, re issue, try again",
    "sampling": "llm completion, model completion, inference, create message",
    "schema": "dialect",
    "scope": "permission, privilege",
    "send": "push, initiate, write, issue",
    "shape": "fields, members, structure, must contain",
    "stateless": "no prior, earlier request, previous request, sticky, stickiness, any instance, "
    "any replica, load balancer, self contained, no handshake, first request, remember, inherit",
    "status": "state",
    "stderr": "standard error, debug, diagnostic",
    "stdin": "standard input, input stream",
    "stdio": "subprocess, child process, stdin, stdout, stderr, pipe",
    "stdout": "standard output, print, console log, banner, println",
    "stream": "sse, server sent events, event stream",
    "structured": "machine readable, typed output",
    "subscription": "listen, listener, watch",
    "task": "long running, background job, asynchronous, async, poll",
    "template": "placeholder, 6570, uri pattern",
    "terminate": "expire, ended, end its, end the, end a, tear down, teardown, evict, log out",
    "threshold": "and above, or above, or higher, minimum level, less severe, more severe",
    "trace": "opentelemetry, otel, tracing, traceparent",
    "ttl": "time to live, how long, lifetime, retention, retain",
    "unguessable": "hijack, increment, guess, predictable, sequential, entropy, random, counter, "
    "enumerate, cryptographically, uuid",
    "unique": "duplicate, same name, same id, collide, collision, reuse, identical name, no two, "
    "share a name, distinct",
    "unknown": "not exist, nonexistent, non existent, no such, unrecognised, unrecognized, "
    "not recognise, not recognize, not found, made up, never issued, bogus, misspell, misspelt, "
    "typo, never heard, not know, not implement, unimplemented, no longer exist, never existed, "
    "invented, fabricated, not have, not offer, never registered, never defined, server lacks, "
    "mistype, never created, never seen, matches nothing, not there, deleted, purged",
    "unreadable": "no readable, cannot be read, cannot be determined, not be read, cannot read, "
    "not be determined, cannot tell, unparseable",
    "unsupported": "not support, not speak, cannot speak, not implement, server lacks, it lacks",
    "utf": "encoding, charset, character set, unicode, latin",
    "version": "protocol revision, which revisions, what revisions, supported revisions",
    "xor": "both result, result and error, result and an error, result or error, exactly one of, "
    "mutually exclusive, never both",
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
organization, enterprise, company
"""
