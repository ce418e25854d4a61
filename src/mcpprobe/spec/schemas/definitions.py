"""The types that results, notifications and requests are made of."""

from mcpprobe.spec.schemas.shapes import (
    Members,
    any_of,
    anything,
    array,
    gone,
    mapping,
    obj,
    one_of,
    one_or_many,
    plain,
    since,
    tagged,
)

MAR_2025 = "2025-03-26"
JUN_2025 = "2025-06-18"
NOV_2025 = "2025-11-25"
JUL_2026 = "2026-07-28"

STRING = plain("string")
BOOLEAN = plain("boolean")
NUMBER = plain("number")
INTEGER = plain("integer")
OBJECT = plain("object")
STRINGS = array(STRING)
# An integer in the official schema.json, but any number in the schema.ts it is made from.
COUNT = NUMBER
ID = plain("string", "integer")
PRIORITY = plain("number", minimum=0, maximum=1)
ROLE = one_of("user", "assistant")

_META: Members = {"_meta?": since(JUN_2025, OBJECT)}
_NAMED: Members = {"name": STRING, "title?": since(JUN_2025, STRING)}
_ICON = obj(
    {"src": STRING, "mimeType?": STRING, "sizes?": STRINGS, "theme?": one_of("light", "dark")}
)
_ICONS: Members = {"icons?": since(NOV_2025, array(_ICON))}
_LISTED: Members = {**_NAMED, **_ICONS, **_META, "description?": STRING}
_ANNOTATED: Members = {
    **_META,
    "annotations?": obj(
        {"audience?": array(ROLE), "priority?": PRIORITY, "lastModified?": since(JUN_2025, STRING)}
    ),
}

# The server

IMPLEMENTATION = obj(
    {
        **_NAMED,
        **_ICONS,
        "version": STRING,
        "description?": since(NOV_2025, STRING),
        "websiteUrl?": since(NOV_2025, STRING),
    }
)
_TASK_SUPPORT = obj(
    {"list?": OBJECT, "cancel?": OBJECT, "requests?": obj({"tools?": obj({"call?": OBJECT})})}
)
CAPABILITIES = obj(
    {
        "tools?": obj({"listChanged?": BOOLEAN}),
        "prompts?": obj({"listChanged?": BOOLEAN}),
        "resources?": obj({"listChanged?": BOOLEAN, "subscribe?": BOOLEAN}),
        "logging?": OBJECT,
        "experimental?": mapping(OBJECT),
        "completions?": since(MAR_2025, OBJECT),
        "tasks?": since(NOV_2025, gone(JUL_2026, _TASK_SUPPORT)),
        "extensions?": since(JUL_2026, mapping(OBJECT)),
    }
)

# Resources and content

_LOCATED: Members = {"uri": STRING, "mimeType?": STRING}
RESOURCE = obj({**_LISTED, **_ANNOTATED, **_LOCATED, "size?": COUNT})
RESOURCE_TEMPLATE = obj({**_LISTED, **_ANNOTATED, "uriTemplate": STRING, "mimeType?": STRING})
RESOURCE_CONTENTS = any_of(
    obj({**_LOCATED, **_META, "text": STRING}), obj({**_LOCATED, **_META, "blob": STRING})
)

_BINARY = obj({**_ANNOTATED, "data": STRING, "mimeType": STRING})
_MEDIA: Members = {
    "text": obj({**_ANNOTATED, "text": STRING}),
    "image": _BINARY,
    "audio": since(MAR_2025, _BINARY),
}
CONTENT = tagged(
    "type",
    {
        **_MEDIA,
        "resource": obj({**_ANNOTATED, "resource": RESOURCE_CONTENTS}),
        "resource_link": since(JUN_2025, RESOURCE),
    },
)

# Prompts and tools

_ARGUMENT = obj({**_NAMED, "description?": STRING, "required?": BOOLEAN})
PROMPT = obj({**_LISTED, "arguments?": array(_ARGUMENT)})

_DIALECT: Members = {"$schema?": since(NOV_2025, STRING)}
_OBJECT_SCHEMA = obj(
    {
        **_DIALECT,
        "type": one_of("object"),
        "properties?": gone(JUL_2026, mapping(OBJECT)),
        "required?": gone(JUL_2026, STRINGS),
    }
)
_HINTS = ("readOnlyHint?", "destructiveHint?", "idempotentHint?", "openWorldHint?")
_EXECUTION = obj({"taskSupport?": one_of("forbidden", "optional", "required")})
TOOL = obj(
    {
        **_LISTED,
        "inputSchema": _OBJECT_SCHEMA,
        "annotations?": since(MAR_2025, obj({"title?": STRING, **dict.fromkeys(_HINTS, BOOLEAN)})),
        "outputSchema?": since(JUL_2026, obj(_DIALECT), before=since(JUN_2025, _OBJECT_SCHEMA)),
        "execution?": since(NOV_2025, gone(JUL_2026, _EXECUTION)),
    }
)
TOOL_OUTCOME: Members = {
    "content": array(CONTENT),
    "isError?": BOOLEAN,
    "structuredContent?": since(JUL_2026, anything, before=since(JUN_2025, OBJECT)),
}

# Sampling

_SAMPLED = tagged(
    "type",
    {
        **_MEDIA,
        "tool_use": since(NOV_2025, obj({**_META, "id": STRING, "name": STRING, "input": OBJECT})),
        "tool_result": since(NOV_2025, obj({**_META, **TOOL_OUTCOME, "toolUseId": STRING})),
    },
)
_TURN = obj(
    {
        "role": ROLE,
        "content": since(NOV_2025, one_or_many(_SAMPLED), before=_SAMPLED),
        "_meta?": since(NOV_2025, OBJECT),
    }
)
_PRIORITIES = dict.fromkeys(("costPriority?", "speedPriority?", "intelligencePriority?"), PRIORITY)
SAMPLING: Members = {
    "messages": array(_TURN),
    "maxTokens": COUNT,
    "systemPrompt?": STRING,
    "temperature?": NUMBER,
    "stopSequences?": STRINGS,
    "metadata?": OBJECT,
    "includeContext?": one_of("none", "thisServer", "allServers"),
    "modelPreferences?": obj({"hints?": array(obj({"name?": STRING})), **_PRIORITIES}),
    "tools?": since(NOV_2025, array(TOOL)),
    "toolChoice?": since(NOV_2025, obj({"mode?": one_of("auto", "required", "none")})),
}

# Elicitation

_LABELLED: Members = {"title?": STRING, "description?": STRING}
_TEXT: Members = {**_LABELLED, "default?": since(NOV_2025, STRING)}
_OPTIONS = array(obj({"const": STRING, "title": STRING}))
_FORMAT = one_of("email", "uri", "date", "date-time")
_NUMBER_FIELD = obj(
    {**_LABELLED, "minimum?": NUMBER, "maximum?": NUMBER, "default?": since(NOV_2025, NUMBER)}
)
_STRING_FIELD = any_of(
    obj({**_TEXT, "minLength?": COUNT, "maxLength?": COUNT, "format?": _FORMAT}),
    obj({**_TEXT, "enum": STRINGS, "enumNames?": gone(NOV_2025, STRINGS)}),
    since(NOV_2025, obj({**_TEXT, "oneOf": _OPTIONS})),
)
_MULTIPLE_CHOICE = obj(
    {
        **_LABELLED,
        "items": any_of(obj({"type": one_of("string"), "enum": STRINGS}), obj({"anyOf": _OPTIONS})),
        "minItems?": COUNT,
        "maxItems?": COUNT,
        "default?": STRINGS,
    }
)
_FIELD = tagged(
    "type",
    {
        "string": _STRING_FIELD,
        "number": _NUMBER_FIELD,
        "integer": _NUMBER_FIELD,
        "boolean": obj({**_LABELLED, "default?": BOOLEAN}),
        "array": since(NOV_2025, _MULTIPLE_CHOICE),
    },
)
FORM_ELICITATION: Members = {
    "message": STRING,
    "requestedSchema": obj(
        {**_DIALECT, "type": one_of("object"), "properties": mapping(_FIELD), "required?": STRINGS}
    ),
}
URL_ELICITATION: Members = {
    "message": STRING,
    "url": STRING,
    "elicitationId": gone(JUL_2026, STRING),
}

# Tasks: part of the core in 2025-11-25, an extension afterwards

TASK: Members = {
    "taskId": STRING,
    "status": one_of("working", "input_required", "completed", "failed", "cancelled"),
    "statusMessage?": STRING,
    "createdAt": STRING,
    "lastUpdatedAt": STRING,
    "ttl": gone(JUL_2026, plain("number", "null")),
    "pollInterval?": gone(JUL_2026, COUNT),
    "ttlMs": since(JUL_2026, plain("integer", "null")),
    "pollIntervalMs?": since(JUL_2026, INTEGER),
}
