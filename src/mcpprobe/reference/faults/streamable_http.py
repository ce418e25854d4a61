"""Faults in Streamable HTTP."""

from starlette.responses import Response

from mcpprobe.reference.faults.kit import fault
from mcpprobe.reference.protocol import Object
from mcpprobe.reference.stateless import Stateless


@fault("http.method-not-found-404")
class UnknownMethodsGet200(Stateless):
    def whole_reply(self, response: Object) -> Response:
        reply = super().whole_reply(response)
        reply.status_code = 200 if reply.status_code == 404 else reply.status_code
        return reply
