"""A scripted server whose tools are plain functions."""

import json

from support.scripted import AnyVersion, error


def text(words, **more):
    return {"result": {"content": [{"type": "text", "text": words}], **more}}


def structured(value):
    return text(json.dumps(value), structuredContent=value)


def refusal(words):
    return text(words, isError=True)


def tool(name, required=(), output=None, annotations=None, description=None, **properties):
    schema = {"type": "object", "properties": properties, "required": list(required)}
    more = {"outputSchema": output, "annotations": annotations, "description": description}
    return {"name": name, "inputSchema": schema} | {k: v for k, v in more.items() if v}


class ToolServer(AnyVersion):
    """`run(name, arguments)` gives the result or error member of a call of one of `tools`."""

    versions = ("2025-06-18", "2025-11-25")
    prompts = templates = ()

    def run(self, name, arguments):
        return text("done")

    def calls(self, name=None):
        """The arguments of each call of a listed tool."""
        names = [name] if name else [each["name"] for each in self.tools]
        sent = (m.get("params", {}) for m in self.received if isinstance(m, dict))
        return [params["arguments"] for params in sent if params.get("name") in names]

    def answer(self, method, params):
        if method == "tools/call" and params.get("name") in [t["name"] for t in self.tools]:
            return self.run(params["name"], params["arguments"])
        if method == "prompts/list":
            return {"result": {"prompts": list(self.prompts)}}
        if method == "resources/templates/list":
            return {"result": {"resourceTemplates": list(self.templates)}}
        return error(-32602) if method == "tools/call" else super().answer(method, params)
