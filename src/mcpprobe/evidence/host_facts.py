"""Reading the facts of a host that `mcpprobe hosts` ran."""

from collections.abc import Mapping
from typing import Any

from mcpprobe.evidence.models import Record


def is_from_hosts(record: Record) -> bool:
    """A tap's record of a host has no such facts."""
    return record.probe.startswith("host.") and "model" in record.facts


def lost_tools(facts: Mapping[str, Any]) -> list[str]:
    """A tool that is only for an MCP App is rightly kept from the model."""
    tools = facts.get("tools", ())
    return [t["name"] for t in tools if t["offered_as"] is None and not t.get("app_only")]


def failed_calls(facts: Mapping[str, Any]) -> list[str]:
    return [call["tool"] for call in facts.get("calls", ()) if call["outcome"] != "ok"]


def fates(record: Record) -> dict[str, str]:
    """What became of each tool and call, in words that can be compared between runs."""
    if not is_from_hosts(record):
        return {}
    found = {
        f"tool {tool['name']}": ", ".join(tool["changes"]) or "unchanged"
        for tool in record.facts.get("tools", ())
    }
    for call in record.facts.get("calls", ()):
        key, seen = f"call {call['tool']}", " and ".join(call["model_saw"])
        fate = call["outcome"] + (f" ({seen})" if seen else "")
        found[key] = f"{found[key]}, then {fate}" if key in found else fate
    return found


def changed_fates(a: Record, b: Record) -> dict[str, tuple[str, str]]:
    """Of the tools and calls that both records have."""
    before, after = fates(a), fates(b)
    return {key: (was, after[key]) for key, was in before.items() if after.get(key, was) != was}
