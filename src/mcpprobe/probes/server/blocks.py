"""Judging content, which tools, prompts and resources all return."""

from typing import Any

from mcpprobe.probes.kit.expect import member_problem
from mcpprobe.probes.kit.formats import from_base64
from mcpprobe.wire.values import dig


def binary_problem(block: Any) -> str | None:
    """Of a content block, or of a resource's contents."""
    holder = dig(block, "resource") or block
    member = "data" if dig(block, "type") in ("image", "audio") else "blob"
    encoded = dig(holder, member)
    return (
        f"{member} is not Base64"
        if isinstance(encoded, str) and from_base64(encoded) is None
        else None
    )


def contents_problem(item: Any) -> str | None:
    has_body = isinstance(dig(item, "text"), str) or isinstance(dig(item, "blob"), str)
    return member_problem(item, "uri", str) or (None if has_body else "it has no text and no blob")
