"""Faults in cancellation, change notifications and subscriptions."""

import asyncio
from typing import Any

from mcpprobe.reference.changes import Changes, Subscription
from mcpprobe.reference.faults.kit import edit_params, fault, intercept
from mcpprobe.reference.protocol import (
    INTERNAL_ERROR,
    META,
    Call,
    Handler,
    Object,
    Peer,
    RpcError,
    notification,
)
from mcpprobe.reference.server import Server

_ACKNOWLEDGED = "notifications/subscriptions/acknowledged"
_TAG = META + "subscriptionId"


@fault("cancellation.invalid-ignored", on="legacy-tasks")
class MalformedCancellationsHitTheNextRequest(Server):
    doomed = False

    def notified(self, method: str, params: Object, peer: Peer) -> Object | None:
        self.doomed |= method == "notifications/cancelled" and "requestId" not in params
        return super().notified(method, params, peer)

    async def serve(self, call: Call) -> Object:
        if self.doomed:
            self.doomed = False
            raise RpcError(INTERNAL_ERROR, "Cancelled")
        return await super().serve(call)


@intercept("cancellation.no-response cancellation.no-further-messages", "tools/call:hold")
async def answers_a_cancelled_call(call: Call, handle: Handler) -> Object:
    try:
        return await handle(call)
    except asyncio.CancelledError:
        raise RpcError(INTERNAL_ERROR, "Cancelled") from None


@intercept("cancellation.server-sent-only-for-listen", "tools/call:echo")
async def cancels_ordinary_requests(call: Call, handle: Handler) -> Object:
    call.send(notification("notifications/cancelled", {"requestId": "something-else"}))
    return await handle(call)


@fault("list-changed.sent list-changed.sent-on-listen")
class KeepsQuietAboutResources(Changes):
    def list_changed(self, kind: str) -> None:
        if kind != "resources":
            super().list_changed(kind)


@fault("resources.updated-when-subscribed")
class NeverUnsubscribes(Changes):
    async def unsubscribe(self, call: Call) -> Object:
        return {}


@fault("subscriptions.resource-updated")
class KeepsQuietAboutUpdates(Changes):
    def resource_updated(self, uri: str) -> None:
        pass


@fault("subscriptions.ack-first")
class SpeaksBeforeAcknowledging(Changes):
    def acknowledge(self, subscription: Subscription) -> None:
        if subscription.filter.get("toolsListChanged"):
            self.push(subscription, "notifications/tools/list_changed", {})
        super().acknowledge(subscription)


edit_params(
    "subscriptions.ack-subset",
    _ACKNOWLEDGED,
    lambda p: p["notifications"].update(promptsListChanged=True),
)


@fault("subscriptions.id-tag")
class TagsWithAString(Changes):
    def push(self, subscription: Subscription, method: str, params: Object) -> None:
        tag = {_TAG: str(subscription.call.id)}
        subscription.call.send(notification(method, {**params, "_meta": tag}))


@intercept("subscriptions.no-unrequested-changes", "tools/call:touch")
async def announces_changes_to_the_caller(call: Call, handle: Handler) -> Object:
    if call.modern:
        call.send(notification("notifications/tools/list_changed"))
    return await handle(call)


@fault("subscriptions.filter-honoured")
class IgnoresFilters(Changes):
    def list_changed(self, kind: str) -> None:
        for subscription in self.subscriptions:
            if not subscription.filter.get(f"{kind}ListChanged"):
                self.push(subscription, f"notifications/{kind}/list_changed", {})
        super().list_changed(kind)


@fault("subscriptions.graceful-close")
class CancelsWithoutAResult(Changes):
    def farewell(self, subscription: Subscription) -> Object:
        super().farewell(subscription)
        raise asyncio.CancelledError


@fault("subscriptions.teardown-cancelled")
class EndsWithoutAWord(Changes):
    def farewell(self, subscription: Subscription) -> Any:
        raise asyncio.CancelledError
