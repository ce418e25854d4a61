"""Multi round-trip requests. All state travels with the client, signed."""

import base64
import hashlib
import hmac
import json
import secrets
import time
from typing import Any

from mcpprobe.reference.protocol import INVALID_PARAMS, Call, Handler, Object, RpcError

_LIFETIME_SECONDS = 300


class InputNeeded(Exception):
    def __init__(self, key: str, method: str, params: Object) -> None:
        self.requests = {key: {"method": method, "params": params}}


class Inputs:
    def __init__(self) -> None:
        self._key = secrets.token_bytes(32)

    async def serve(self, call: Call, handler: Handler) -> Object:
        """Run the handler from its start, with the answers gathered so far."""
        answers = self.answers(call)

        async def ask(_call: Call, key: str, method: str, params: Object) -> Object:
            if key not in answers:
                raise InputNeeded(key, method, params)
            answer: Object = answers[key]
            return answer

        call.asker = ask
        try:
            return await handler(call)
        except InputNeeded as needed:
            state = {"for": self.identify(call), "until": time.time() + _LIFETIME_SECONDS}
            return {
                "resultType": "input_required",
                "inputRequests": needed.requests,
                "requestState": self.seal({**state, "answers": answers}),
            }

    def answers(self, call: Call) -> Object:
        given = call.params.get("inputResponses", {})
        if not isinstance(given, dict) or not all(isinstance(a, dict) for a in given.values()):
            raise RpcError(INVALID_PARAMS, "inputResponses must be an object of results")
        if "requestState" not in call.params:
            return {}
        state = self.unseal(call.text("requestState"))
        if state["for"] != self.identify(call) or state["until"] < time.time():
            raise RpcError(INVALID_PARAMS, "requestState has expired or is another request's")
        return {**given, **state["answers"]}

    def identify(self, call: Call) -> str:
        named = (call.params.get(key) for key in ("name", "uri", "arguments"))
        salient = [call.user, call.method, *named]
        return hashlib.sha256(json.dumps(salient, sort_keys=True).encode()).hexdigest()[:24]

    def seal(self, state: Object) -> str:
        payload = base64.urlsafe_b64encode(json.dumps(state).encode()).decode()
        return f"{payload}.{self._signature(payload)}"

    def unseal(self, sealed: str) -> Any:
        payload, _, signature = sealed.partition(".")
        if not sealed.isascii() or not hmac.compare_digest(signature, self._signature(payload)):
            raise RpcError(INVALID_PARAMS, "requestState was altered")
        return json.loads(base64.urlsafe_b64decode(payload))

    def _signature(self, payload: str) -> str:
        return hmac.new(self._key, payload.encode(), "sha256").hexdigest()[:32]
