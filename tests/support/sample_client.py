"""A conforming client on the standard library alone. Usage: sample_client.py URL [RULE ...]

Given a rule's id, less `client.`, it has the one fault that the rule exists to catch. It shares no
code with mcpprobe.
"""

import base64
import hashlib
import itertools
import json
import os
import sys
import time
from contextlib import suppress
from http.client import HTTPConnection
from urllib.parse import parse_qsl, urlencode, urlsplit

URL, FAULTS = sys.argv[1], sys.argv[2:]
MODERN = "2026-07-28"
HANDSHAKE = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
META = "io.modelcontextprotocol/"
INFO = {"name": "sample", "version": "1.0"}
CAPABILITIES = {"elicitation": {}, "roots": {}}
BACK = "http://127.0.0.1/back"


def unless(fault, right, wrong=None):
    return wrong if fault in FAULTS else right


def given(**members):
    return {name: value for name, value in members.items() if value is not None}


def fetch(verb, url, body=None, headers=None):
    parts = urlsplit(url)
    connection = HTTPConnection(parts.netloc)
    target = parts.path + (parts.query and f"?{parts.query}")
    connection.request(verb, target, body, given(**headers or {}))
    return connection.getresponse()


def events(reply):
    fields = {}
    for line in reply:
        name, _, value = line.decode().rstrip("\n").partition(": ")
        if name:
            fields[name] = value
        else:
            yield fields
            fields = {}


def header_value(value):
    text = json.dumps(value) if isinstance(value, int) else value
    if text.isascii() and text == text.strip() and not text.startswith("=?base64?"):
        return text
    return unless(
        "header-encoding",
        f"=?base64?{base64.b64encode(text.encode()).decode()}?=",
        text.strip().encode(),
    )


def authorize(challenge):
    origin = URL.removesuffix("/mcp")
    issuer = origin
    if "oauth-discovery" not in FAULTS:
        described = json.load(fetch("GET", challenge.split('resource_metadata="')[1].split('"')[0]))
        issuer = described["authorization_servers"][0]
    server = json.load(fetch("GET", f"{issuer}/.well-known/oauth-authorization-server"))
    if unless("oauth-pkce-support-checked", "code_challenge_methods_supported" not in server):
        sys.exit("The authorization server has no PKCE")
    wish = json.dumps({"redirect_uris": [BACK], "token_endpoint_auth_method": "none"})
    registered = json.load(fetch("POST", server["registration_endpoint"], wish))
    verifier = os.urandom(32).hex()
    digest = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).rstrip(b"=")
    both = {"client_id": registered["client_id"], "redirect_uri": BACK}
    query = given(
        **both,
        response_type="code",
        resource=URL,
        state=unless("oauth-state", "a-state"),
        code_challenge=unless("oauth-pkce", digest, verifier),
        code_challenge_method=unless("oauth-pkce", "S256", "plain"),
    )
    back = fetch("GET", f"{server['authorization_endpoint']}?{urlencode(query)}").headers[
        "location"
    ]
    answer = dict(parse_qsl(urlsplit(back).query))
    if "code" not in answer or unless("oauth-issuer-checked", answer["iss"] != issuer):
        sys.exit("There is no code to use")
    form = given(
        **both,
        grant_type="authorization_code",
        code=answer["code"],
        code_verifier=verifier,
        resource=unless("oauth-resource", URL),
    )
    return json.load(fetch("POST", server["token_endpoint"], urlencode(form)))["access_token"]


def answer_to(request):
    if request["method"] == "ping":
        return {"result": unless("ping-answered", {}, {"pong": True})}
    if request["method"] == "elicitation/create":
        return {"result": {"action": unless("elicitation-result", "decline", "reject")}}
    if request["method"] == "roots/list":
        return {"result": {"roots": [{"uri": unless("roots-result", "file:///work", "/work")}]}}
    return {"error": {"code": unless("unknown-method", -32601, -32603), "message": "No"}}


class Refused(Exception):
    def __init__(self, status, error):
        self.status, self.code, self.data = status, error.get("code"), error.get("data")


class Client:
    def __init__(self):
        self.version, self.modern, self.session, self.token = MODERN, True, None, None
        self.ids = itertools.count(1)

    def http(self, verb, body=None, **more):
        accepted = unless("accept-post", "application/json, text/event-stream", "*/*")
        version = unless("version-header-negotiated", self.version, self.version and HANDSHAKE[1])
        bearer = self.token and f"Bearer {self.token}"
        headers = {
            "Accept": unless("accept-get", "text/event-stream", "*/*")
            if verb == "GET"
            else accepted,
            "Content-Type": body and "application/json",
            "MCP-Protocol-Version": unless(
                "version-header", self.version if self.modern else version
            ),
            "Mcp-Session-Id": unless("session-id-echo", self.session),
            "Authorization": unless("oauth-token-every-request", bearer)
            if verb == "DELETE"
            else bearer,
        }
        leaked = f"?access_token={self.token}" if self.token else ""
        reply = fetch(
            verb, URL + unless("oauth-token-not-in-url", "", leaked), body, headers | more
        )
        if reply.status == 401 and not self.token:
            self.token = authorize(reply.headers["www-authenticate"])
            return self.http(verb, body, **more)
        return reply

    def post(self, message, **headers):
        message = {"jsonrpc": "2.0", **message}
        if message.get("method") == "tools/call":
            message["jsonrpc"] = unless("jsonrpc-valid", "2.0", "1.0")
            message["id"] = unless("request-id", message["id"])
            message = unless("no-batch", message, [message])
        return self.http(
            "POST",
            json.dumps(message)
            .encode()
            .replace(b"sample", unless("utf8", b"sample", b"s\xe4mple")),
            **headers,
        )

    def request(self, method, params=None, id_=None, **headers):
        id_ = id_ or unless("request-id-unique", next(self.ids), 1)
        meta = {
            "progressToken": unless("progress-token", f"p{id_}", 0.5),
            unless("meta-key-format", "org.example/note", "a note"): 1,
        }
        if self.modern:
            meta[META + "protocolVersion"] = self.version
            meta[META + "clientCapabilities"] = unless("meta-required", CAPABILITIES)
            meta[META + "clientInfo"] = unless("meta-client-info", INFO)
            headers["Mcp-Method"] = unless("method-header", method)
        params = {**(params or {}), "_meta": given(**meta)}
        reply = self.post({"id": id_, "method": method, "params": params}, **headers)
        if method == "initialize":
            self.session = reply.headers["mcp-session-id"]
        self.last_id, response = id_, self.response(reply)
        if "error" in response:
            raise Refused(reply.status, response["error"])
        return response["result"]

    def response(self, reply):
        if unless("both-reply-types", "event-stream" not in reply.headers["content-type"], True):
            return json.load(reply)
        seen = {}
        for event in events(reply):
            seen |= event
            message = json.loads(event.get("data") or "{}")
            if "method" in message:
                self.post({"id": message["id"], **answer_to(message)})
                if "response-id" in FAULTS:
                    self.post({"id": "never-asked", "result": {}})
            elif message:
                return message
        time.sleep(unless("resume-retry-wait", int(seen["retry"]) / 1000, 0))
        resumed = self.http(
            "GET", **{"Last-Event-ID": unless("resume-last-event-id", seen["id"], "0")}
        )
        return self.response(resumed)

    def connect(self):
        try:
            if "revision-supported" in FAULTS:
                self.version = "2099-01-01"
            self.request("server/discover")
        except Refused as refused:
            if refused.code == -32022 and "revision-supported" not in FAULTS:
                self.version = unless("version-retry", refused.data["supported"][0], "2027-01-01")
                self.request("server/discover")
            elif {"legacy-fallback", "revision-supported"} & set(FAULTS) or refused.code == -32602:
                raise
            else:
                self.initialize()

    def initialize(self):
        self.modern, self.version = False, None
        self.session = unless("session-404-reinitialize", None, self.session)
        if "initialize-first" in FAULTS:
            self.post({"id": "early", "method": "tools/list"})
        info = unless("initialize-params", INFO, {"name": "sample"})
        params = {
            "protocolVersion": HANDSHAKE[-1],
            "capabilities": CAPABILITIES,
            "clientInfo": info,
        }
        self.version = self.request("initialize", params)["protocolVersion"]
        if unless("unknown-version-disconnect", self.version not in HANDSHAKE):
            sys.exit("The server speaks another version")
        if "initialized-sent" not in FAULTS:
            self.post({"method": "notifications/initialized"})

    def first_tool(self):
        page = self.request("tools/list")
        while not page["tools"] and unless("pagination-followed", "nextCursor" in page):
            cursor = page["nextCursor"]
            page = self.request(
                "tools/list", {"cursor": unless("cursor-opaque", cursor, cursor.strip())}
            )
        for tool in page["tools"]:
            properties = tool["inputSchema"].get("properties", {}).values()
            if unless(
                "invalid-tool-excluded",
                all(" " not in p.get("x-mcp-header", "") for p in properties),
                True,
            ):
                return tool
        sys.exit("There is no tool")

    def call(self, tool):
        properties = tool["inputSchema"].get("properties", {})
        filled = {name: inner for name, inner in properties.items() if "default" in inner}
        arguments = {name: inner["default"] for name, inner in filled.items()}
        params = {"name": tool["name"], "arguments": unless("params-valid", arguments)}
        headers = {"Mcp-Name": unless("name-header", header_value(tool["name"]))}
        for inner in filled.values():
            value = header_value(inner["default"])
            headers[f"Mcp-Param-{inner['x-mcp-header']}"] = unless("param-headers", value)
        headers = headers if self.modern else {}
        result = self.request("tools/call", params, **headers)
        while unless("mrtr-retry", result.get("resultType") == "input_required"):
            answers = {k: answer_to(r)["result"] for k, r in result["inputRequests"].items()}
            state = result.get("requestState")
            more = given(
                inputResponses=unless("mrtr-input-responses", answers, {}),
                requestState=unless(
                    "mrtr-state-echo", state, state and json.dumps(json.loads(state))
                ),
            )
            id_ = unless("mrtr-new-id", None, self.last_id)
            result = self.request("tools/call", params | more, id_, **headers)

    def recover(self, tool):
        """Its session has ended. One rule has several faults to catch here."""
        ended = self.session
        if "404-exits" in FAULTS:
            sys.exit("The session has ended")
        while "404-loops" in FAULTS:
            with suppress(Refused):
                self.call(tool)
        self.initialize()
        self.session = unless("404-keeps-the-id", self.session, ended)
        self.call(tool)

    def stray(self):
        """Messages that the errand does not need, so that each rule has something to judge."""
        cancelled = {"requestId": unless("cancel-own-request", self.last_id, 999)}
        message = {"method": "notifications/cancelled", "params": cancelled}
        self.post(message | unless("notification-no-id", {}, {"id": 998}))
        if "no-responses" in FAULTS:
            self.post({"id": 1, "result": {}})
        if any("capabilities" in fault for fault in FAULTS):
            self.request("prompts/list")


def main():
    client = Client()
    client.connect()
    tool = client.first_tool()
    try:
        try:
            client.call(tool)
        except Refused as refused:
            if refused.status != 404 or not client.session:
                raise
            client.recover(tool)
        client.stray()
    finally:
        if client.session and "session-delete" not in FAULTS:
            client.http("DELETE")


if __name__ == "__main__":
    main()
    if "lingers" in FAULTS:
        time.sleep(600)
