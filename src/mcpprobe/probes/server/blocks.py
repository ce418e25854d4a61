"""Judging content, which tools, prompts and resources all return."""

import re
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


def uri_problem(block: Any) -> str | None:
    """Of a link, an embedded resource, or a resource's contents."""
    uri = dig(block, "resource", "uri") if dig(block, "type") == "resource" else dig(block, "uri")
    names_one = dig(block, "type") in (None, "resource", "resource_link") and isinstance(uri, str)
    return "uri has no scheme" if names_one and not re.match(r"[A-Za-z][\w+.-]*:", uri) else None


def contents_problem(item: Any) -> str | None:
    has_body = isinstance(dig(item, "text"), str) or isinstance(dig(item, "blob"), str)
    return member_problem(item, "uri", str) or (None if has_body else "it has no text and no blob")
