"""Whether a result, a notification or a server's request fits its type in a revision.

One definition is picked by method and `resultType`. The official schemas' unions are not used,
because nearly any object fits one of their branches. `format` is left to the probes about it.
"""

from functools import cache
from typing import Any

from mcpprobe.spec.names import LOG_LEVELS, SERVER_INFO, SUBSCRIPTION_ID
from mcpprobe.spec.revisions import PROTOCOL
from mcpprobe.spec.schemas import definitions
from mcpprobe.spec.schemas.definitions import (
    BOOLEAN,
    COUNT,
    ID,
    INTEGER,
    JUL_2026,
    JUN_2025,
    MAR_2025,
    NOV_2025,
    NUMBER,
    OBJECT,
    STRING,
    STRINGS,
    TASK,
)
from mcpprobe.spec.schemas.problem import MISSING, Problem
from mcpprobe.spec.schemas.shapes import (
    Members,
    RevisionSchema,
    Shape,
    anything,
    array,
    both,
    gone,
    mapping,
    obj,
    one_of,
    plain,
    since,
    tagged,
)


def _nov_2025_only(shape: Shape) -> Shape:
    return since(NOV_2025, gone(JUL_2026, shape))


# Requests

_ASKING: Members = {"_meta?": gone(JUL_2026, obj({"progressToken?": ID}))}
_DEFERRABLE: Members = {**_ASKING, "task?": _nov_2025_only(obj({"ttl?": COUNT}))}
_FORM = obj({**_DEFERRABLE, **definitions.FORM_ELICITATION})
_URL = obj({**_DEFERRABLE, **definitions.URL_ELICITATION})
_SAMPLE = obj({**_DEFERRABLE, **definitions.SAMPLING})
_ELICIT = since(
    NOV_2025, tagged("mode", {"form": _FORM, "url": _URL}, default="form"), since(JUN_2025, _FORM)
)
_LIST_ROOTS = since(JUL_2026, obj({"_meta?": OBJECT}), before=obj(_ASKING))
_ABOUT_TASK = _nov_2025_only(obj({"taskId": STRING}))
_INPUT_REQUESTS = mapping(
    tagged(
        "method",
        {
            "elicitation/create": obj({"params": _ELICIT}),
            "sampling/createMessage": obj({"params": _SAMPLE}),
            "roots/list": obj({"params?": _LIST_ROOTS}),
        },
    )
)

# What a task of the extension carries in each status. `TASK` judges the status itself.
_TASK_DETAIL = tagged(
    "status",
    {
        "working": OBJECT,
        "input_required": obj({"inputRequests": _INPUT_REQUESTS}),
        "completed": obj({"result": OBJECT}),
        "failed": obj({"error": obj({"code": INTEGER, "message": STRING})}),
        "cancelled": OBJECT,
    },
)

# Notifications

_NOTICE: Members = {"_meta?": obj({f"{SUBSCRIPTION_ID}?": since(JUL_2026, ID)})}
_LEVEL = one_of(*LOG_LEVELS)
_FILTER = obj(
    {
        "toolsListChanged?": BOOLEAN,
        "promptsListChanged?": BOOLEAN,
        "resourcesListChanged?": BOOLEAN,
        "resourceSubscriptions?": STRINGS,
    }
)

# The params of each method. They may be absent where the empty object fits.
_PARAMS: Members = {
    "ping": gone(JUL_2026, obj(_ASKING)),
    "roots/list": _LIST_ROOTS,
    "sampling/createMessage": _SAMPLE,
    "elicitation/create": _ELICIT,
    "tasks/get": _ABOUT_TASK,
    "tasks/result": _ABOUT_TASK,
    "tasks/cancel": _ABOUT_TASK,
    "tasks/list": _nov_2025_only(obj({**_ASKING, "cursor?": STRING})),
    "notifications/cancelled": obj(
        {
            **_NOTICE,
            "reason?": STRING,
            "requestId": since(JUL_2026, ID, before=gone(NOV_2025, ID)),
            "requestId?": _nov_2025_only(ID),
        }
    ),
    "notifications/progress": obj(
        {
            **_NOTICE,
            "progressToken": ID,
            "progress": NUMBER,
            "total?": NUMBER,
            "message?": since(MAR_2025, STRING),
        }
    ),
    "notifications/message": obj({**_NOTICE, "level": _LEVEL, "data": anything, "logger?": STRING}),
    "notifications/tools/list_changed": obj(_NOTICE),
    "notifications/prompts/list_changed": obj(_NOTICE),
    "notifications/resources/list_changed": obj(_NOTICE),
    "notifications/resources/updated": obj({**_NOTICE, "uri": STRING}),
    "notifications/elicitation/complete": _nov_2025_only(obj({"elicitationId": STRING})),
    "notifications/tasks/status": _nov_2025_only(obj({**_NOTICE, **TASK})),
    "notifications/tasks": since(JUL_2026, both(obj({**_NOTICE, **TASK}), _TASK_DETAIL)),
    "notifications/subscriptions/acknowledged": since(
        JUL_2026, obj({**_NOTICE, "notifications": _FILTER})
    ),
}
_ANY_PARAMS = obj({"_meta?": gone(NOV_2025, OBJECT)})

# Results

_SIGNED: Members = {f"{SERVER_INFO}?": since(JUL_2026, definitions.IMPLEMENTATION)}
_TYPED: Members = {"resultType": since(JUL_2026, STRING)}
_RESULT: Members = {**_TYPED, "_meta?": obj(_SIGNED)}
_CACHED: Members = {
    **_RESULT,
    "ttlMs": since(JUL_2026, plain("integer", minimum=0)),
    "cacheScope": since(JUL_2026, one_of("public", "private")),
}
_PAGE: Members = {**_CACHED, "nextCursor?": STRING}
_SERVER: Members = {"capabilities": definitions.CAPABILITIES, "instructions?": STRING}
_COMPLETION = obj(
    {
        "values": since(JUL_2026, array(STRING, maxItems=100), before=STRINGS),
        "total?": COUNT,
        "hasMore?": BOOLEAN,
    }
)
_PROMPT_MESSAGE = obj({"role": definitions.ROLE, "content": definitions.CONTENT})
_EMPTY = obj(_RESULT)
_TASK_RESULT = obj({**_RESULT, **TASK})

# The complete result of each method.
_RESULTS: Members = {
    "initialize": gone(
        JUL_2026,
        obj(
            {
                **_RESULT,
                **_SERVER,
                "protocolVersion": STRING,
                "serverInfo": definitions.IMPLEMENTATION,
            }
        ),
    ),
    "server/discover": since(JUL_2026, obj({**_CACHED, **_SERVER, "supportedVersions": STRINGS})),
    "tools/list": obj({**_PAGE, "tools": array(definitions.TOOL)}),
    "tools/call": obj({**_RESULT, **definitions.TOOL_OUTCOME}),
    "prompts/list": obj({**_PAGE, "prompts": array(definitions.PROMPT)}),
    "prompts/get": obj({**_RESULT, "messages": array(_PROMPT_MESSAGE), "description?": STRING}),
    "resources/list": obj({**_PAGE, "resources": array(definitions.RESOURCE)}),
    "resources/templates/list": obj(
        {**_PAGE, "resourceTemplates": array(definitions.RESOURCE_TEMPLATE)}
    ),
    "resources/read": obj({**_CACHED, "contents": array(definitions.RESOURCE_CONTENTS)}),
    "completion/complete": obj({**_RESULT, "completion": _COMPLETION}),
    "subscriptions/listen": since(
        JUL_2026, obj({**_TYPED, "_meta": obj({**_SIGNED, SUBSCRIPTION_ID: ID})})
    ),
    "tasks/list": _nov_2025_only(obj({**_PAGE, "tasks": array(obj(TASK))})),
    "tasks/get": since(JUL_2026, both(_TASK_RESULT, _TASK_DETAIL), _nov_2025_only(_TASK_RESULT)),
    "tasks/cancel": since(JUL_2026, _EMPTY, before=_nov_2025_only(_TASK_RESULT)),
    "tasks/update": since(JUL_2026, _EMPTY),
}
_INSTEAD_OF_COMPLETE: Members = {
    "input_required": obj({**_RESULT, "inputRequests?": _INPUT_REQUESTS, "requestState?": STRING}),
    "task": _TASK_RESULT,
}
_CREATED_TASK = _nov_2025_only(obj({**_RESULT, "task": obj(TASK)}))


def result_problems(
    revision: str, method: str, result: Any, *, as_task: bool = False
) -> list[Problem]:
    """What is wrong with the result of `method`.

    `as_task` says that a 2025-11-25 request carried `task` and the result has a `task` member.
    """
    shape = _RESULTS.get(method)
    if as_task and _rule(_CREATED_TASK, revision):
        shape = _CREATED_TASK
    elif revision >= JUL_2026 and isinstance(result, dict) and _rule(shape, revision):
        kind = result.get("resultType", "complete")
        if kind != "complete":
            shape = _INSTEAD_OF_COMPLETE.get(kind) if isinstance(kind, str) else None
    return _problems(shape, _EMPTY, revision, result)


def message_problems(revision: str, method: str, params: Any) -> list[Problem]:
    """What is wrong with the params of a server's notification or request; None when absent."""
    shape = _PARAMS.get(method)
    if params is not None:
        return _problems(shape, _ANY_PARAMS, revision, params)
    # The one method whose params must be there although each member may be absent.
    needed = method == "notifications/cancelled"
    return [MISSING] if _problems(shape, _ANY_PARAMS, revision, {}) or needed else []


def _problems(shape: Shape | None, base: Shape, revision: str, value: Any) -> list[Problem]:
    rule = _rule(shape, revision) or _rule(base, revision)
    assert rule is not None
    # The two halves of a `both` can find the same fault.
    return list(dict.fromkeys(rule.problems(value)))


@cache
def _rule(shape: Shape | None, revision: str) -> RevisionSchema | None:
    if revision not in PROTOCOL:
        raise ValueError(f"{revision} is no protocol revision")
    return shape(revision) if shape else None
