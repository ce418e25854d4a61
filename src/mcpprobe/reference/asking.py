"""What the fixture may ask of a client, provided that the client declared it."""

import secrets

from mcpprobe.reference.protocol import Call, Object, RpcError, member, missing_capability


class ToolError(Exception):
    """A failure that belongs in the tool's result."""


def require(call: Call, capability: str, declared: bool, settings: Object | None = None) -> None:
    if declared:
        return
    if call.modern:
        raise missing_capability({capability: settings or {}})
    raise ToolError(f"This needs a client that declares {capability}")


async def ask_form(call: Call, key: str, question: str) -> str | None:
    """The user's answer, or None when they gave none."""
    modes = member(call.capabilities, "elicitation")
    has_forms = isinstance(modes, dict) and ("form" in modes or "url" not in modes)
    require(call, "elicitation", has_forms and call.revision >= "2025-06-18")
    schema = {"type": "object", "properties": {"answer": {"type": "string"}}}
    params = {"message": question, "requestedSchema": schema}
    reply = await call.ask(key, "elicitation/create", params)
    return str(member(reply, "content", "answer")) if reply.get("action") == "accept" else None


async def ask_to_visit(call: Call, as_error: bool) -> bool:
    has_urls = call.declares("elicitation", "url") and call.revision >= "2025-11-25"
    require(call, "elicitation", has_urls, {"url": {}})
    params = {"mode": "url", "message": "Sign in", "url": "https://fixture.invalid/sign-in"}
    if not call.modern:
        params["elicitationId"] = secrets.token_hex(8)
        if as_error:
            raise RpcError(-32042, "Sign in first", {"elicitations": [params]})
    return (await call.ask("visit", "elicitation/create", params)).get("action") == "accept"


async def ask_model(call: Call, prompt: str) -> Object:
    require(call, "sampling", call.declares("sampling"))
    params: Object = {
        "messages": [{"role": "user", "content": {"type": "text", "text": prompt}}],
        "maxTokens": 20,
    }
    if call.declares("sampling", "tools") and call.revision >= "2025-11-25":
        use = {"type": "tool_use", "id": "use-1", "name": "clock", "input": {}}
        outcome = {"type": "tool_result", "toolUseId": "use-1", "content": []}
        params["tools"] = [{"name": "clock", "inputSchema": {"type": "object"}}]
        params["messages"] += [
            {"role": "assistant", "content": [use]},
            {"role": "user", "content": [outcome]},
        ]
    return await call.ask("sample", "sampling/createMessage", params)


async def ask_roots(call: Call) -> Object:
    require(call, "roots", call.declares("roots"))
    return await call.ask("roots", "roots/list", {})
