"""The model APIs that hosts speak: where a request has tools and results, and how to answer."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from mcpprobe.wire.values import Object, as_list, as_object, dig

MODEL = "stand-in"
_DONE = "Done."


class OfferedTool(NamedTuple):
    """A tool as a model is told of it."""

    name: str
    description: str
    schema: Any
    namespace: str = ""


class ToolUse(NamedTuple):
    id: str
    tool: OfferedTool
    arguments: Object


class ToolReply(NamedTuple):
    """What a model is told of its latest call."""

    text: str
    media: frozenset[str]  # the MIME types of what is attached
    is_error: bool = False  # only some APIs have such a flag


class ModelApi(ABC):
    path: str  # how the path of a request for the model's next turn ends

    @abstractmethod
    def tools(self, request: Object) -> Iterator[OfferedTool]: ...

    @abstractmethod
    def reply(self, request: Object) -> ToolReply | None:
        """None when the conversation does not end in the result of a call."""

    @abstractmethod
    def events(self, use: ToolUse | None) -> Iterator[Object]:
        """A streamed turn that makes this call, or else ends the conversation."""


class Messages(ModelApi):
    """Anthropic's."""

    path = "/messages"

    def tools(self, request: Object) -> Iterator[OfferedTool]:
        return (_tool(tool, "input_schema") for tool in as_list(request.get("tools")))

    def reply(self, request: Object) -> ToolReply | None:
        turns = _after_last(request.get("messages"), lambda turn: turn.get("role") == "assistant")
        blocks = [as_object(block) for turn in turns for block in as_list(turn.get("content"))]
        for block in blocks:
            if block.get("type") == "tool_result":
                failed = block.get("is_error") is True
                return ToolReply(_text(block.get("content")), frozenset(_media(blocks)), failed)
        return None

    def events(self, use: ToolUse | None) -> Iterator[Object]:
        usage = {"input_tokens": 1, "output_tokens": 1}
        block: Object = {"type": "text", "text": ""}
        delta = {"type": "text_delta", "text": _DONE}
        if use:
            block = {"type": "tool_use", "id": use.id, "name": use.tool.name, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(use.arguments)}
        message = {"id": f"msg_{use.id if use else 'end'}", "type": "message", "role": "assistant"}
        stop = {"stop_reason": "tool_use" if use else "end_turn"}
        empty = {"model": MODEL, "content": [], "usage": usage}
        yield {"type": "message_start", "message": message | empty}
        yield {"type": "content_block_start", "index": 0, "content_block": block}
        yield {"type": "content_block_delta", "index": 0, "delta": delta}
        yield {"type": "content_block_stop", "index": 0}
        yield {"type": "message_delta", "delta": stop, "usage": usage}
        yield {"type": "message_stop"}


class Responses(ModelApi):
    """OpenAI's newer one."""

    path = "/responses"

    def tools(self, request: Object) -> Iterator[OfferedTool]:
        for entry in map(as_object, as_list(request.get("tools"))):
            if entry.get("type") != "namespace":
                yield _tool(entry, "parameters")
            for tool in as_list(entry.get("tools")):
                yield _tool(tool, "parameters")._replace(namespace=str(entry.get("name")))

    def reply(self, request: Object) -> ToolReply | None:
        items = _after_last(request.get("input"), lambda item: item.get("type") == "function_call")
        for item in items:
            if item.get("type") == "function_call_output":
                return ToolReply(_text(item.get("output")), frozenset(_media(items)))
        return None

    def events(self, use: ToolUse | None) -> Iterator[Object]:
        said = [{"type": "output_text", "text": _DONE}]
        item: Object = {"type": "message", "role": "assistant", "content": said}
        if use:
            item = {"type": "function_call", "call_id": use.id, "name": use.tool.name}
            item["arguments"] = json.dumps(use.arguments)
            item |= {"namespace": use.tool.namespace} if use.tool.namespace else {}
        response = {"id": f"resp_{use.id if use else 'end'}"}
        yield {"type": "response.created", "response": response}
        yield {"type": "response.output_item.done", "item": item}
        yield {"type": "response.completed", "response": response}


class ChatCompletions(ModelApi):
    """OpenAI's older one, which many others copy."""

    path = "/chat/completions"

    def tools(self, request: Object) -> Iterator[OfferedTool]:
        return (
            _tool(dig(tool, "function"), "parameters") for tool in as_list(request.get("tools"))
        )

    def reply(self, request: Object) -> ToolReply | None:
        turns = _after_last(request.get("messages"), lambda turn: turn.get("role") == "assistant")
        for turn in turns:
            if turn.get("role") == "tool":
                return ToolReply(_text(turn.get("content")), frozenset(_media(turns)))
        return None

    def events(self, use: ToolUse | None) -> Iterator[Object]:
        delta: Object = {"role": "assistant", "content": _DONE}
        if use:
            function = {"name": use.tool.name, "arguments": json.dumps(use.arguments)}
            call = {"index": 0, "id": use.id, "type": "function", "function": function}
            delta = {"role": "assistant", "tool_calls": [call]}
        chunk = {"id": MODEL, "object": "chat.completion.chunk", "created": 1, "model": MODEL}
        usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
        end = {"index": 0, "delta": {}, "finish_reason": "tool_calls" if use else "stop"}
        yield {**chunk, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
        yield {**chunk, "choices": [end], "usage": usage}


class GenerateContent(ModelApi):
    """Google's."""

    path = ":streamGenerateContent"

    def tools(self, request: Object) -> Iterator[OfferedTool]:
        for group in as_list(request.get("tools")):
            for tool in map(as_object, as_list(dig(group, "functionDeclarations"))):
                yield _tool(tool, "parameters" if "parameters" in tool else "parametersJsonSchema")

    def reply(self, request: Object) -> ToolReply | None:
        turns = _after_last(request.get("contents"), lambda turn: turn.get("role") == "model")
        parts = [part for turn in turns for part in as_list(turn.get("parts"))]
        for part in parts:
            if "functionResponse" in as_object(part):
                response = as_object(dig(part, "functionResponse", "response"))
                text = _text([*response.values(), *parts])
                return ToolReply(text, frozenset(_media(parts)), "error" in response)
        return None

    def events(self, use: ToolUse | None) -> Iterator[Object]:
        part: Object = {"text": _DONE}
        if use:
            part = {"functionCall": {"id": use.id, "name": use.tool.name, "args": use.arguments}}
        turn = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP", "index": 0}
        usage = {"promptTokenCount": 1, "candidatesTokenCount": 1, "totalTokenCount": 2}
        yield {"candidates": [turn], "usageMetadata": usage}


def _tool(entry: Any, schema_key: str) -> OfferedTool:
    name, description = (str(dig(entry, key) or "") for key in ("name", "description"))
    return OfferedTool(name, description, dig(entry, schema_key))


def _after_last(items: Any, is_models: Callable[[Object], bool]) -> list[Object]:
    objects = [as_object(item) for item in as_list(items)]
    places = [place for place, item in enumerate(objects) if is_models(item)]
    return objects[places[-1] + 1 :] if places else []


def _text(content: Any) -> str:
    parts = content if isinstance(content, list) else [content]
    texts = (part if isinstance(part, str) else dig(part, "text") for part in parts)
    return "\n".join(text for text in texts if isinstance(text, str))


def _media(value: Any) -> Iterator[str]:
    """Each API attaches a file as a data URL, or as data beside a MIME type."""
    if isinstance(value, str) and value.startswith("data:") and ";base64," in value[:200]:
        yield value[5:].partition(";")[0]
    members = as_object(value)
    if "data" in members:
        yield from (str(members[key]) for key in ("media_type", "mimeType") if key in members)
    if "input_audio" in members:
        yield f"audio/{dig(members, 'input_audio', 'format')}"
    for member in (*members.values(), *as_list(value)):
        yield from _media(member)
