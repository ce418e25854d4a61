"""What mcpprobe says when a server asks it something, in either era."""

import json
from typing import Any

from mcpprobe.spec import names
from mcpprobe.wire.frames import Message
from mcpprobe.wire.values import Object, dig

ELICIT, SAMPLE, ROOTS = "elicitation/create", "sampling/createMessage", "roots/list"

# The client capability that each request needs.
CAPABILITY = {ELICIT: "elicitation", SAMPLE: "sampling", ROOTS: "roots"}


def answer_to(method: Any, params: Any, answer: Object | None) -> Object | None:
    """The result for a server's request, or None for a method that no client has.

    `answer` is the user's: the content of a form, or a whole result if it has an `action`.
    """
    if method == ROOTS:
        return {"roots": []}
    if method == SAMPLE:
        text = "The user declined this request." if answer is None else json.dumps(answer)
        return {
            "role": "assistant",
            "content": {"type": "text", "text": text},
            "model": "mcpprobe",
            "stopReason": "refusal" if answer is None else "endTurn",
        }
    if method != ELICIT:
        return None
    if answer is None or dig(params, "mode") == "url":  # mcpprobe opens no URL
        return {"action": "decline"}
    is_whole = answer.get("action") in ("accept", "decline", "cancel")
    return answer if is_whole else {"action": "accept", "content": answer}


def answers_to(requests: Any, answer: Object | None) -> Object:
    """`inputResponses` for `inputRequests`."""
    asked = requests.items() if isinstance(requests, dict) else ()
    given = {key: answer_to(dig(r, "method"), dig(r, "params"), answer) for key, r in asked}
    return {key: result for key, result in given.items() if result is not None}


TASKS_CLIENT: Object = {"extensions": {names.TASKS_EXTENSION: {}}}


def outcome_for(request: Message, capabilities: Object, answer: Object | None) -> Object:
    """The `result` or `error` for a server's own request, in the handshake era."""
    if request.method == "ping":
        return {"result": {}}
    if CAPABILITY.get(request.method or "") not in capabilities:
        return {"error": {"code": names.METHOD_NOT_FOUND, "message": "Method not found"}}
    if request.method == SAMPLE and answer is None:
        return {"error": {"code": -1, "message": "The user declined this request"}}
    return {"result": answer_to(request.method, request.params, answer)}
