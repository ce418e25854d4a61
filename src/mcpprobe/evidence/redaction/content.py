"""Replaces users' content in a message by its length and SHA-256."""

import hashlib
from typing import Any

from mcpprobe.wire.values import Object, as_object, encode

# Replies to these hold content even when they are too broken to tell where.
CONTENT_METHODS = frozenset(
    {"tools/call", "resources/read", "prompts/get", "tasks/result", "tasks/get"}
)

_HOLDERS = ("content", "contents", "messages", "resource")
_NESTED = ("params", "result")
_PAYLOADS = ("text", "blob", "data")
_WHOLE = ("structuredContent", "systemPrompt", "toolResult", "text", "blob")
_TYPED_IN = ("arguments", "argument", "context")  # the last two are a completion's


def content_mark(content: Any) -> str:
    if not isinstance(content, bytes):
        is_text = isinstance(content, str)
        content = content.encode(errors="backslashreplace") if is_text else encode(content)
    return f"[redacted:content length={len(content)} sha256={hashlib.sha256(content).hexdigest()}]"


def without_content(message: Any, holds_content: bool = False) -> Any:
    """A copy of a message or batch; equal to it when it held no content.

    `holds_content` says that it answers one of `CONTENT_METHODS`.
    """
    if isinstance(message, list):
        return [without_content(member, holds_content) for member in message]
    if not isinstance(message, dict):
        return message
    remainder = {key: _member(message, key) for key in message}
    if holds_content and isinstance(message.get("result"), str | list):
        remainder["result"] = content_mark(message["result"])
    return remainder


def _member(owner: Object, key: str) -> Any:
    value = owner[key]
    if key in _WHOLE or (key == "content" and "action" in owner):  # the latter: an elicited answer
        return content_mark(value)
    if key in _HOLDERS:
        return _blocks(value)
    if key in ("inputRequests", "inputResponses") and isinstance(value, dict):
        return {name: without_content(entry) for name, entry in value.items()}
    return without_content(value) if key in _NESTED else value


def _blocks(value: Any) -> Any:
    if isinstance(value, list):
        return [_blocks(block) for block in value]
    if isinstance(value, str):
        return content_mark(value)
    block = as_object(value)
    marked = {k: content_mark(v) if k in _PAYLOADS else _member(block, k) for k, v in block.items()}
    return marked or value


def without_arguments(message: Any) -> Any:
    """A copy of a message or batch from someone else's client, less what its user put in."""
    if isinstance(message, list):
        return [without_arguments(member) for member in message]
    params = as_object(message).get("params")
    if isinstance(params, dict):
        marks = {key: content_mark(params[key]) for key in _TYPED_IN if params.get(key)}
        return {**message, "params": params | marks}
    return {**message, "params": content_mark(params)} if params else message
