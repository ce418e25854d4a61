"""Which mutants of a server break the specification, and whether mcpprobe catches them.

The official schemas decide that, with the tables below. mcpprobe's own schemas have no say.
"""

import json
import random
import re
from copy import deepcopy
from functools import cache

from jsonschema import Draft202012Validator

from mcpprobe.spec.revisions import HANDSHAKE

from support.mutating import HEADER, OPERATIONS, STATUS, Mutant, mutate
from support.running import probe

# A mutant of the opening reply may leave no revision to judge. That run fails too.
NOT_SPOKEN = "revision.supported"
_NO_CHANGE = Mutant("", (), "")

_RESULTS = {
    "initialize": "InitializeResult",
    "server/discover": "DiscoverResult",
    "tools/list": "ListToolsResult",
    "tools/call": "CallToolResult",
    "prompts/list": "ListPromptsResult",
    "prompts/get": "GetPromptResult",
    "resources/list": "ListResourcesResult",
    "resources/templates/list": "ListResourceTemplatesResult",
    "resources/read": "ReadResourceResult",
    "completion/complete": "CompleteResult",
    "input_required": "InputRequiredResult",
}
_ERRORS = {
    "error -32020": "HeaderMismatchError",
    "error -32021": "MissingRequiredClientCapabilityError",
    "error -32022": "UnsupportedProtocolVersionError",
}

# Mutants that the schemas admit, and that a MUST in the prose forbids.
FORBIDDEN = (
    r".* (result|error|error \S+): id",
    r"(drop|empty|rename) error -32021: error\.data\.requiredCapabilities\.\w+",
    r"retype .*: params\.progressToken",
    r"empty .*acknowledged: method",
    r"empty .* result: result\.(resultType|protocolVersion|supportedVersions)",
    r"(drop|empty|rename) .*: result\.capabilities",
    r"(drop|rename) .*: result\.capabilities\.(tools|prompts|resources)",
    r"empty .*: result\.(resources|contents)\.\*\.uri",
    r".*: result\.structuredContent(\.\w+)?",
    r"retype .*(in|out)putSchema\.(\w*[pP]roperties|required|type|title)",
    r"empty .*outputSchema\.type",
    r"empty error -3202[12]: error\.data\.(requiredCapabilities|supported|requested)",
    r"empty .*: params\.progress(Token)?",
    r".*acknowledged: params\._meta(\..*)?",
    r".* header: (body|stream)\.content-type",
    r"retype header: \w+\.mcp-session-id",
    r"retype status: (202|400|403|404).*",
)
# Mutants that look forbidden, and why they are legal.
EXCUSED = {
    r"empty \w+/(message|progress|create): method": "an unknown method may be sent",
    r"retype status: (405|421)": "no MUST fixes the status of that request",
    r"empty .*requiredCapabilities\.elicitation": "an empty elicitation capability means forms",
    r"empty .*: result\.structuredContent\.\w+": "the value still fits the tool's outputSchema",
}
_OTHERWISE = {
    "drop": "the member or header is optional",
    "rename": "it is optional, and unknown ones are allowed",
    "empty": "the schema admits an empty value",
    "retype": "the specification leaves its type open",
}
# These rules catch most mutants, with a small part of a whole run's requests.
_RULES = (
    "schema.*",
    "jsonrpc.version-field",
    "jsonrpc.response-id-echo",
    "jsonrpc.result-xor-error",
    "jsonrpc.error-shape",
    "result.type-*",
    "tools.schemas-valid",
    "http.sse-contains-response",
    "http.request-content-type",
)
# The probes that bring about the other kinds of message.
_WITHOUT_CALLS = {
    "error": ("jsonrpc.unknown-method",),
    "error -32020": ("headers.method-mismatch",),
    "error -32022": ("version.unsupported-error*",),
    "logging/setLevel result": ("logging.set-level",),
    "notifications/subscriptions/acknowledged": ("subscriptions.ack-*", "subscriptions.id-tag"),
}
_WITH_CALLS = {
    "elicitation/create": ("elicitation.form-schema-flat",),
    "error -32021": ("meta.missing-capability-error",),
    "input_required result": ("mrtr.result-shape", "mrtr.input-request-types"),
    "notifications/message": ("logging.message-shape",),
    "notifications/progress": ("progress.token-matches",),
    "tools/call result": ("tools.call-result", "tools.structured-content-conforms"),
}


@cache
def _definitions(schemas, revision):
    file = next(filter(lambda f: f.exists(), [schemas / f"{revision}.json", schemas / revision]))
    text = (file / "schema.json" if file.is_dir() else file).read_text("utf-8")
    document = json.loads(text.replace("#/definitions/", "#/$defs/"))
    return document.get("$defs") or document["definitions"]


@cache
def _validator(schemas, revision, kind):
    definitions = _definitions(schemas, revision)

    def ref(*names):
        return {"$ref": f"#/$defs/{next(name for name in names if name in definitions)}"}

    if kind.endswith(" result"):
        result = ref(_RESULTS.get(kind.removesuffix(" result")), "Result")
        parts = [
            ref("JSONRPCResultResponse", "JSONRPCResponse"),
            {"properties": {"result": result}},
        ]
    elif kind.startswith("error"):
        parts = [ref(_ERRORS.get(kind), "JSONRPCErrorResponse", "JSONRPCError")]
    else:
        own = [
            name
            for name, definition in definitions.items()
            if definition.get("properties", {}).get("method", {}).get("const") == kind
        ]
        base = "JSONRPCNotification" if kind.startswith("notifications/") else "JSONRPCRequest"
        parts = [ref(base), ref(*own, base)]
    return Draft202012Validator({"allOf": parts, "$defs": definitions})


class Trial:
    """The mutants of one server at one revision. `proxy` is a `MutatingProxy` in front of it."""

    def __init__(self, proxy, revision, calls, schemas):
        self.proxy, self.revision, self.calls, self.schemas = proxy, revision, calls, schemas
        self._known = {(): self._run(None, ())}

    def _run(self, mutant, only, calls=True):
        """The probes that find a violation. With no `only`, it is a whole run."""
        self.proxy.mutant = mutant
        calls = self.calls if calls else []
        options = {"only": only, "calls": calls, "vary_arguments": bool(calls)}
        run = probe(self.proxy.url, self.revision, transport="http", timeout=3, **options)
        unspoken = {NOT_SPOKEN} if run[NOT_SPOKEN].status == "NOT_SUPPORTED" else set()
        return {record.probe for record in run.records if record.violation} | unspoken

    def mutants(self, seed):
        """In the seed's order. One that changes nothing is left out."""
        every = [
            Mutant(kind, path, operation)
            for kind, path in sorted(self.proxy.samples)
            if kind != "initialize result" or self.revision in HANDSHAKE  # or it is another's
            for operation in (["retype"] if kind == STATUS else OPERATIONS)
        ]
        every = [m for m in every if m.kind in (HEADER, STATUS) or any(self._changes(m))]
        random.Random(seed).shuffle(every)
        return every

    def _changes(self, mutant):
        for message in self.proxy.samples[mutant[:2]][:8]:
            mutate(changed := deepcopy(message), mutant.path, mutant.operation)
            if json.dumps(changed) != json.dumps(message):
                yield message, changed

    def why_legal(self, mutant):
        """None for a mutant that breaks the specification."""
        if self.revision in HANDSHAKE and mutant.kind in _ERRORS and mutant.path[1:2] == ("data",):
            return "the revision does not define the error's data"
        if self.revision not in HANDSHAKE and mutant.path[-1] == "mcp-session-id":
            return "the header came in a reply of an earlier revision"
        for pattern, reason in EXCUSED.items():
            if re.fullmatch(pattern, str(mutant)):
                return reason
        if any(re.fullmatch(pattern, str(mutant)) for pattern in FORBIDDEN):
            return None
        if self._leaves_a_duty_unmet(mutant):
            return None
        if mutant.kind not in (HEADER, STATUS):
            fits = _validator(self.schemas, self.revision, mutant.kind).is_valid
            if any(fits(before) and not fits(after) for before, after in self._changes(mutant)):
                return None
        return _OTHERWISE[mutant.operation]

    def _leaves_a_duty_unmet(self, mutant):
        """The MUSTs that bind only some servers, or only one revision."""
        samples, name = self.proxy.samples, str(mutant)
        if re.fullmatch(r"(drop|rename) .*capabilities\.logging", name):
            return ("notifications/message", ("method",)) in samples
        if re.fullmatch(r"(drop|empty|rename) .*: result\.inputRequests", name) or re.fullmatch(
            r"drop .*: result\.inputRequests\.\w+", name
        ):
            return (mutant.kind, ("result", "requestState")) not in samples
        return name == "empty error: error.code" and self.revision not in HANDSHAKE

    def caught_by(self, mutant, whole=False):
        """The probes that find a violation which the server itself does not have.

        A few probes run first, unless `whole`. No mutant survives without a whole run.
        """
        if not whole:
            kind, calls = mutant.kind, mutant.kind in _WITH_CALLS
            only = (*_RULES, *_WITH_CALLS.get(kind, ()), *_WITHOUT_CALLS.get(kind, ()))
            if only not in self._known:
                self._known[only] = self._run(_NO_CHANGE, only, calls) | self._known[()]
            if found := self._run(mutant, only, calls) - self._known[only]:
                return found
        return self._run(mutant, ()) - self._known[()]
