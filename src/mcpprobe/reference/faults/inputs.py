"""Faults in asking the client for input."""

from dataclasses import replace

from mcpprobe.reference.asking import ask_to_visit
from mcpprobe.reference.faults.kit import (
    Edit,
    edit_messages,
    edit_params,
    edit_result,
    fault,
    intercept,
    when,
)
from mcpprobe.reference.inputs import Inputs
from mcpprobe.reference.protocol import INVALID_PARAMS, Call, Handler, Object, RpcError, member
from mcpprobe.reference.toolbox import text

_ELICIT = "elicitation/create"
_SAMPLE = "sampling/createMessage"
_CONFIRM = "tools/call:confirm"


def _refuse_retries(probe: str, is_refused: Edit) -> None:
    @intercept(probe, _CONFIRM)
    async def refusing(call: Call, handle: Handler) -> Object:
        if "inputResponses" in call.params and is_refused(call.params["inputResponses"]):
            raise RpcError(INVALID_PARAMS, "These are not the answers that were asked for")
        return await handle(call)


edit_result(
    "mrtr.supported-methods-only",
    "completion/complete",
    when("resultType", lambda r: r.update(resultType="input_required", requestState="again")),
)
edit_result(
    "mrtr.result-shape",
    "tools/call:consult",
    when("requestState", lambda r: [r.pop("requestState"), r.pop("inputRequests")]),
)
edit_result(
    "mrtr.input-request-types",
    "tools/call:consult",
    when("inputRequests", lambda r: r["inputRequests"].update(extra={"method": "ping"})),
)
_refuse_retries("mrtr.missing-input-asked-again", lambda answers: "confirm" not in answers)
_refuse_retries("mrtr.extra-input-ignored", lambda answers: answers.keys() - {"confirm"})


@intercept("mrtr.declared-capabilities-only", _CONFIRM)
async def assumes_elicitation(call: Call, handle: Handler) -> Object:
    call.capabilities = {**call.capabilities, "elicitation": {}}
    return await handle(call)


@fault("mrtr.state-integrity")
class TrustsAnyState(Inputs):
    def answers(self, call: Call) -> Object:
        try:
            return super().answers(call)
        except RpcError as error:
            if "altered" not in error.message:
                raise
            return dict(call.params.get("inputResponses", {}))


@fault("mrtr.state-binding")
class AcceptsAnotherRequestsState(Inputs):
    def identify(self, call: Call) -> str:
        return "any request"


@fault("mrtr.state-user-binding", on="oauth")
class AcceptsAnotherUsersState(Inputs):
    def identify(self, call: Call) -> str:
        return super().identify(replace(call, caller=None))


@fault("mrtr.invalid-input-error")
class IgnoresMalformedAnswers(Inputs):
    def answers(self, call: Call) -> Object:
        return (
            super().answers(call) if isinstance(call.params.get("inputResponses", {}), dict) else {}
        )


edit_result(
    "elicitation.decline-handled",
    _CONFIRM,
    lambda r: "declined" in str(r.get("content")) and r.pop("content"),
)
edit_params(
    "elicitation.form-schema-flat",
    _ELICIT,
    when(
        "requestedSchema",
        lambda p: p["requestedSchema"]["properties"].update(address={"type": "object"}),
    ),
)
edit_params(
    "elicitation.url-request-shape",
    _ELICIT,
    when("url", lambda p: p.update(url="the sign-in page")),
)
edit_messages(
    "elicitation.url-required-error",
    lambda m: [
        entry.pop("elicitationId") for entry in member(m, "error", "data", "elicitations") or ()
    ],
)
edit_params("sampling.request-shape", _SAMPLE, lambda p: p.pop("maxTokens"))
edit_params(
    "sampling.context-declared-only", _SAMPLE, lambda p: p.update(includeContext="allServers")
)
edit_params(
    "sampling.tool-results-unmixed",
    _SAMPLE,
    when("tools", lambda p: p["messages"][-1]["content"].append({"type": "text", "text": "Go on"})),
)
edit_params("sampling.tool-uses-answered", _SAMPLE, when("tools", lambda p: p["messages"].pop()))
edit_params(
    "elicitation.no-secrets-in-form",
    _ELICIT,
    when(
        "requestedSchema",
        lambda p: p["requestedSchema"]["properties"].update(password={"type": "string"}),
    ),
)
edit_params(
    "elicitation.no-links-in-form",
    _ELICIT,
    when("requestedSchema", lambda p: p.update(message="First open https://fixture.invalid/terms")),
)
edit_params(
    "sampling.tools-declared-only",
    _SAMPLE,
    lambda p: p.update(tools=[{"name": "echo", "inputSchema": {"type": "object"}}]),
)


@intercept("elicitation.declared-mode-only", _CONFIRM)
async def asks_for_a_visit_instead(call: Call, handle: Handler) -> Object:
    if call.declares("elicitation") and call.revision >= "2025-11-25":
        call.capabilities = {**call.capabilities, "elicitation": {"url": {}}}
        return text("signed in" if await ask_to_visit(call, as_error=False) else "declined")
    return await handle(call)
