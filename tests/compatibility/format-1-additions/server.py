"""A stdio server with one tool, frozen with the baseline that describes it."""

import json
import sys

SCHEMA = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
RESULTS = {
    "initialize": {
        "protocolVersion": "2025-11-25",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "notes", "version": "1.4.0"},
    },
    "ping": {},
    "tools/list": {"tools": [{"name": "note", "description": "Notes.", "inputSchema": SCHEMA}]},
    "tools/call": {"content": [{"type": "text", "text": "Noted."}]},
}

for line in sys.stdin:
    request = json.loads(line)
    if "id" in request:
        result = RESULTS.get(request["method"])
        error = {"code": -32601, "message": "Method not found"}
        reply = {"error": error} if result is None else {"result": result}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
