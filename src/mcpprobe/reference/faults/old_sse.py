"""Faults in the HTTP+SSE transport."""

import json

from mcpprobe.reference.faults.kit import fault
from mcpprobe.reference.faults.web_kit import change_status
from mcpprobe.reference.old_sse import OldSse
from mcpprobe.reference.streams import Event

change_status(
    "sse.post-endpoint", lambda request: request.method == "notifications/initialized", 202, 400
)


@fault("sse.endpoint-event")
class WrapsTheEndpointInJson(OldSse):
    def endpoint_event(self, address: str) -> Event:
        return super().endpoint_event(json.dumps({"uri": address}))


@fault("sse.message-events")
class MisnamesItsEvents(OldSse):
    def message_event(self, data: bytes) -> Event:
        return Event(data, name="response")
