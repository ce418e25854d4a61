"""Words that count for little, and words that tell what a question is about."""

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
