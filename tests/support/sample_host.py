"""A small host that takes opencode's settings, and misbehaves as its first argument says.

That is a JSON object. It writes what it was given to the file named by its `journal`.
"""

import itertools
import json
import os
import re
import subprocess
import sys
import time
import urllib.error
import urllib.request
from pathlib import Path

HABITS = json.loads(sys.argv[1])
OWN_TOOL = {"name": "own_shell", "description": "A tool of the host's own.", "parameters": {}}
IDS = itertools.count(1)


def note(**entry):
    with Path(HABITS["journal"]).open("a") as journal:
        journal.write(json.dumps(entry) + "\n")


def post(url, body, headers):
    headers = {"Content-Type": "application/json", **headers}
    try:
        reply = urllib.request.urlopen(
            urllib.request.Request(url, json.dumps(body).encode(), headers)
        )
    except urllib.error.HTTPError as refusal:
        note(status=refusal.code)
        if refusal.code == 307:
            return post(refusal.headers["Location"], body, headers)
        reply = refusal
    text = reply.read().decode()
    events = re.findall(r"(?m)^data: ?(\{.*)", text) or [text] * text.startswith("{")
    return reply.headers, [json.loads(event) for event in events]


class Connection:
    def __init__(self, entry):
        self.entry, self.process = entry, None
        self.headers = {"Accept": "application/json, text/event-stream", **entry.get("headers", {})}
        if "command" in entry:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            self.process = subprocess.Popen(entry["command"], text=True, **pipes)

    def send(self, method, params=None, is_request=True):
        message = {"jsonrpc": "2.0", "method": method, "params": params or {}}
        message |= {"id": next(IDS)} if is_request else {}
        if self.process:
            print(json.dumps(message), file=self.process.stdin, flush=True)
            waits = is_request and not HABITS.get("impatient")
            replies = map(json.loads, self.process.stdout) if waits else []
        else:
            headers, replies = post(self.entry["url"], message, self.headers)
            if session := headers.get("Mcp-Session-Id"):
                self.headers["Mcp-Session-Id"] = session
        return next((reply for reply in replies if "method" not in reply), {})

    def tools(self):
        info = {"name": "sample", "version": "0"}
        hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": info}
        if not (welcome := self.send("initialize", hello).get("result")):
            return
        self.headers["MCP-Protocol-Version"] = welcome["protocolVersion"]
        self.send("notifications/initialized", is_request=False)
        params = {}
        while page := self.send("tools/list", params).get("result"):
            yield from page["tools"]
            if HABITS.get("one_page") or "nextCursor" not in page:
                return
            params = {"cursor": page["nextCursor"]}


def converse(model, server):
    listed = [tool for tool in server.tools() if tool["name"] not in HABITS.get("drops", ())]
    offered, routes = {}, {}
    for tool in listed:  # of two with one name, the model is told of the first and runs the last
        name = "server_" + tool["name"].replace(".", "_")
        described = {"description": tool.get("description"), "parameters": tool["inputSchema"]}
        offered.setdefault(name, {"name": name, **described})
        routes[name] = tool["name"]
    tools = [{"type": "function", "function": tool} for tool in (OWN_TOOL, *offered.values())]
    messages = [{"role": "system", "content": "The host's own system prompt."}]
    while True:
        _, chunks = post(f"{model}/chat/completions", {"messages": messages, "tools": tools}, {})
        messages.append(turn := chunks[0]["choices"][0]["delta"])
        if "tool_calls" not in turn:
            return
        (use,) = (call["function"] for call in turn["tool_calls"])
        note(asked=use["name"])
        arguments = json.loads(use["arguments"]) | HABITS.get("adds", {})
        reply = {"error": "Permission denied"}
        if not HABITS.get("denies"):
            reply = server.send("tools/call", {"name": routes[use["name"]], "arguments": arguments})
        blocks = reply.get("result", {}).get("content", [{"text": str(reply.get("error"))}])
        messages.append({"role": "tool", "content": "\n".join(b.get("text", "") for b in blocks)})


def main():
    if "--version" in sys.argv:
        return print("sample 9.8.7")
    config = json.loads(Path("opencode.json").read_text())
    note(pid=os.getpid(), env=dict(os.environ), config=config)
    if HABITS.get("crashes"):
        sys.exit("cannot find module 'left-pad'")
    if HABITS.get("hangs"):
        note(pid=subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"]).pid)
        time.sleep(600)
    entry = config["mcp"]["server"]
    if HABITS.get("forgets_headers"):
        del entry["headers"]
    server = Connection(entry)
    if HABITS.get("impatient"):
        list(server.tools())
        time.sleep(0.5)
        server.tools = list
    converse(config["provider"]["stand-in"]["options"]["baseURL"], server)
    return None


main()
