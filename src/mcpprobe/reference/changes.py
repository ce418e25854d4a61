"""Telling clients what changed: by session in the handshake era, by subscription after it."""

import asyncio
from dataclasses import dataclass, field
from weakref import WeakSet

from mcpprobe.reference.protocol import (
    INVALID_PARAMS,
    META,
    TASKS,
    Call,
    Object,
    Peer,
    RpcError,
    missing_capability,
    notification,
)

_LISTS = ("tools", "prompts", "resources")
_FILTERS = {
    **{f"{kind}ListChanged": bool for kind in _LISTS},
    "resourceSubscriptions": list,
    "taskIds": list,
}


@dataclass(eq=False)
class Subscription:
    call: Call
    filter: Object
    ended: asyncio.Event = field(default_factory=asyncio.Event)


class Changes:
    def __init__(self) -> None:
        self.edition = 1  # shows in each list, so that a change is a real one
        self.peers: WeakSet[Peer] = WeakSet()
        self.subscriptions: list[Subscription] = []

    def change_everything(self, uri: str) -> None:
        self.edition += 1
        for kind in _LISTS:
            self.list_changed(kind)
        self.resource_updated(uri)

    def list_changed(self, kind: str) -> None:
        method = f"notifications/{kind}/list_changed"
        for peer in self.peers:
            peer.send(notification(method))
        for subscription in self.subscriptions:
            if subscription.filter.get(f"{kind}ListChanged"):
                self.push(subscription, method, {})

    def resource_updated(self, uri: str) -> None:
        method = "notifications/resources/updated"
        for peer in self.peers:
            if uri in peer.subscribed:
                peer.send(notification(method, {"uri": uri}))
        for subscription in self.subscriptions:
            if uri in subscription.filter.get("resourceSubscriptions", ()):
                self.push(subscription, method, {"uri": uri})

    def task_changed(self, task: Object) -> None:
        for subscription in self.subscriptions:
            if task["taskId"] in subscription.filter.get("taskIds", ()):
                self.push(subscription, "notifications/tasks", task)

    def push(self, subscription: Subscription, method: str, params: Object) -> None:
        tag = {META + "subscriptionId": subscription.call.id}
        subscription.call.send(notification(method, {**params, "_meta": tag}))

    def end_subscriptions(self) -> None:
        for subscription in self.subscriptions:
            subscription.ended.set()

    async def subscribe(self, call: Call) -> Object:
        call.peer.subscribed.add(call.text("uri"))
        return {}

    async def unsubscribe(self, call: Call) -> Object:
        call.peer.subscribed.discard(call.text("uri"))
        return {}

    async def listen(self, call: Call) -> Object:
        subscription = Subscription(call, self.agree(call))
        self.acknowledge(subscription)
        self.subscriptions.append(subscription)
        try:
            await subscription.ended.wait()
        finally:
            self.subscriptions.remove(subscription)
        return self.farewell(subscription)

    def farewell(self, subscription: Subscription) -> Object:
        """The specification asks for a cancellation on one page and for a result on another."""
        self.push(subscription, "notifications/cancelled", {"requestId": subscription.call.id})
        return {"_meta": {META + "subscriptionId": subscription.call.id}}

    def agree(self, call: Call) -> Object:
        wanted = call.params.get("notifications")
        if not isinstance(wanted, dict):
            raise RpcError(INVALID_PARAMS, "notifications must be an object")
        if "taskIds" in wanted and not call.declares("extensions", TASKS):
            raise missing_capability({"extensions": {TASKS: {}}})
        return {key: value for key, value in wanted.items() if type(value) is _FILTERS.get(key)}

    def acknowledge(self, subscription: Subscription) -> None:
        agreed = {"notifications": subscription.filter}
        self.push(subscription, "notifications/subscriptions/acknowledged", agreed)
