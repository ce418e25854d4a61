"""Faults in MCP Apps."""

from mcpprobe.reference.faults.kit import edit_result, edit_tool, intercept, when
from mcpprobe.reference.protocol import APPS, Call, Handler, Object
from mcpprobe.reference.resources import APP_URI
from mcpprobe.reference.toolbox import text

ON = "apps"
_TOOL = "show_clock"


def _edit_ui(probe: str, **change: object) -> None:
    edit_tool(probe, _TOOL, when("_meta", lambda tool: tool["_meta"]["ui"].update(change)), ON)


def _edit_resource(probe: str, method: str, member: str, **change: object) -> None:
    edit_result(
        probe,
        method,
        lambda r: [e.update(change) for e in r.get(member, []) if e["uri"] == APP_URI],
        ON,
    )


edit_tool("apps.present", _TOOL, lambda tool: tool.pop("_meta", None), ON)
_edit_ui("apps.uri-scheme", resourceUri="https://fixture.invalid/clock")
_edit_ui("apps.resource-exists", resourceUri="ui://fixture/sundial")
_edit_ui("apps.metadata-shape", visibility="model")
_edit_resource("apps.content-mime-type", "resources/read", "contents", mimeType="text/html")
_edit_resource("apps.content-html", "resources/read", "contents", text="12:00")
_edit_resource("apps.listed-mime-type", "resources/list", "resources", mimeType="text/html")


@intercept("apps.content-with-ui", f"tools/call:{_TOOL}", ON)
async def leaves_it_all_to_the_interface(call: Call, handle: Handler) -> Object:
    return {"content": []} if call.declares("extensions", APPS) else await handle(call)


@intercept("apps.text-fallback", f"tools/call:{_TOOL}", ON)
async def needs_the_interface(call: Call, handle: Handler) -> Object:
    failure = text("This needs a host that shows apps") | {"isError": True}
    return await handle(call) if call.declares("extensions", APPS) else failure
