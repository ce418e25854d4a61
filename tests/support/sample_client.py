"""A conforming client on the standard library alone. Usage: sample_client.py SERVER [RULE ...]

SERVER is a URL or a program. Given a rule's id, less `client.`, it has the one fault that the rule
exists to catch. Other names are further faults. It shares no code with mcpprobe.
"""

import base64
import hashlib
import itertools
import json
import os
import re
import subprocess
import sys
import threading
import time
from contextlib import suppress
from http.client import HTTPConnection
from urllib.parse import parse_qsl, urlencode, urlsplit

URL, FAULTS = sys.argv[1], sys.argv[2:]
MODERN = "2026-07-28"
HANDSHAKE = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
META = "io.modelcontextprotocol/"
INFO = {"name": "sample", "version": "1.0"}
CAPABILITIES = {"elicitation": {}, "roots": {}, "extensions": {META + "tasks": {}}}
DOCUMENT = "https://client.invalid/metadata.json"
ORIGIN = URL.removesuffix("/mcp")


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


def first_found(*urls):
    replies = (fetch("GET", url) for url in urls)
    return next((json.load(reply) for reply in replies if reply.status == 200), None)


class Login:
    back = unless("oauth-redirect-uri", "http://127.0.0.1/back", "http://app.invalid/back")

    def __init__(self):
        self.clients, self.scopes = {}, set()

    def token(self, header):
        challenge = dict(re.findall(r'(\w+)="([^"]*)"', header))
        resource = self.resource_metadata(challenge)
        issuer = resource["authorization_servers"][0] if resource else ORIGIN
        server = self.server_metadata(issuer, is_old=not resource)
        listed = " ".join(resource.get("scopes_supported", ()))
        wanted = challenge.get("scope", listed)
        if challenge.get("error") != "insufficient_scope":
            wanted = unless("oauth-scope-selection", wanted, listed)
            wanted = unless("scope-hard-coded", wanted, "mcp")
        self.scopes = unless("scope-forgotten", self.scopes, set()) | set(wanted.split())
        named = unless("resource-ignored", resource.get("resource", URL), URL)
        return self.authorize(server, self.register(issuer, server), named)

    def resource_metadata(self, challenge):
        known = f"{ORIGIN}/.well-known/oauth-protected-resource"
        urls = unless("oauth-well-known-fallback", [f"{known}/mcp", known], [known])
        if unless("oauth-challenge-followed", "resource_metadata" in challenge):
            urls = [challenge["resource_metadata"]]
        found = {} if "oauth-discovery" in FAULTS else first_found(*urls) or {}
        is_checked = not {"oauth-resource-checked", "resource-ignored"} & set(FAULTS)
        if is_checked and found.get("resource", URL) not in (URL, ORIGIN):
            sys.exit("The metadata is another resource's")
        return found

    def server_metadata(self, issuer, is_old):
        tenant, openid = urlsplit(issuer).path, "/.well-known/openid-configuration"
        urls = [f"{ORIGIN}/.well-known/oauth-authorization-server{tenant}"]
        urls += unless("no-openid", [ORIGIN + openid + tenant, issuer + openid], [])
        if tenant and "oauth-discovery-order" in FAULTS:
            urls[:2] = urls[1::-1]
        server = None if is_old and "oauth-metadata-at-origin" in FAULTS else first_found(*urls)
        if not server and unless("oauth-default-endpoints", is_old):
            paths = {"authorization": "authorize", "token": "token", "registration": "register"}
            return {"issuer": ORIGIN} | {f"{k}_endpoint": f"{ORIGIN}/{v}" for k, v in paths.items()}
        if not server or unless("oauth-metadata-issuer-checked", server["issuer"] != issuer):
            sys.exit("That issuer has no metadata")
        if unless("oauth-pkce-support-checked", "code_challenge_methods_supported" not in server):
            sys.exit("The authorization server has no PKCE")
        return server

    def register(self, issuer, server):
        if issuer == os.environ.get("MCPPROBE_ISSUER"):
            return {
                "client_id": os.environ["MCPPROBE_CLIENT_ID"],
                "client_secret": os.environ["MCPPROBE_CLIENT_SECRET"],
                "token_endpoint_auth_method": unless("oauth-preregistered", "client_secret_post"),
            }
        announced = server.get("client_id_metadata_document_supported")
        announced = unless("oauth-metadata-document-checked", announced, True)
        if unless("oauth-metadata-document", announced):
            return {"client_id": DOCUMENT}
        key = unless("oauth-issuer-binding", issuer)
        if key not in self.clients:
            kind = unless("oauth-application-type", "native")
            wish = json.dumps(given(redirect_uris=[self.back], application_type=kind))
            self.clients[key] = json.load(fetch("POST", server["registration_endpoint"], wish))
        return self.clients[key]

    def authorize(self, server, client, resource):
        if "never-authorizes" in FAULTS:
            sys.exit("There is no browser")
        verifier = os.urandom(unless("short-verifier", 32, 4)).hex()
        digest = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).rstrip(b"=")
        query = given(
            client_id=client["client_id"],
            redirect_uri=self.back,
            response_type="code",
            resource=resource,
            scope=" ".join(self.scopes) or None,
            state=unless("oauth-state", os.urandom(8).hex()),
            code_challenge=unless("oauth-pkce", digest, verifier),
            code_challenge_method=unless("oauth-pkce", "S256", "plain"),
        )
        back = fetch("GET", f"{server['authorization_endpoint']}?{urlencode(query)}")
        answer = dict(parse_qsl(urlsplit(back.headers["location"] or "").query))
        self.check(answer, server, query.get("state"))
        form = given(
            grant_type="authorization_code",
            code=answer["code"],
            code_verifier=verifier,
            redirect_uri=self.back,
            client_id=client["client_id"],
            resource=unless("oauth-resource", resource),
        )
        method, headers = client.get("token_endpoint_auth_method"), {}
        if method == "client_secret_basic":
            method = unless("oauth-token-endpoint-auth", method, "client_secret_post")
        if method == "client_secret_basic":
            pair = f"{client['client_id']}:{client['client_secret']}"
            headers["Authorization"] = f"Basic {base64.b64encode(pair.encode()).decode()}"
        if method == "client_secret_post" or (headers and "both-secrets" in FAULTS):
            form["client_secret"] = client["client_secret"]
        granted = fetch("POST", server["token_endpoint"], urlencode(form), headers)
        return json.load(granted)["access_token"]

    def check(self, answer, server, state):
        if "code" not in answer or "never-redeems" in FAULTS:
            sys.exit("There is no code to use")
        echoed = answer.get("state", unless("state-optional", None, state))
        if unless("oauth-state-checked", state and echoed != state):
            sys.exit("The code is for another login")
        announced = server.get("authorization_response_iss_parameter_supported")
        needed = unless("iss-optional", unless("iss-required", announced, True))
        iss = answer.get("iss", "" if needed else server["issuer"])
        iss = unless("iss-normalized", iss, iss.rstrip("/"))
        is_checked = unless("oauth-issuer-checked", unless("iss-if-announced", True, announced))
        if is_checked and iss != server["issuer"]:
            sys.exit("The code is another issuer's")


def has_valid_headers(schema):
    marked = [inner for inner in schema["properties"].values() if "x-mcp-header" in inner]
    names = {inner["x-mcp-header"].lower() for inner in marked}
    kinds = ("string", "integer", "boolean", *unless("number-in-header", [], ["number"]))
    return (
        len(names) == json.dumps(schema).count("x-mcp-header")
        and all(re.fullmatch(r"[a-z0-9-]+", name) for name in names)
        and all(inner["type"] in kinds for inner in marked)
    )


def filled_in(form):
    fields = form["properties"].items()
    defaults = {name: field["default"] for name, field in fields if "default" in field}
    answer = {"answer": unless("elicitation-content", "yes", 1)}
    return answer | unless("elicitation-defaults", defaults, {})


def answer_to(request):
    if request["method"] == "ping":
        return {"result": unless("ping-answered", {}, {"pong": True})}
    if request["method"] == "elicitation/create":
        content = filled_in(request["params"]["requestedSchema"])
        action = unless("elicitation-result", "accept", "reject")
        return {"result": {"action": action, "content": content}}
    if request["method"] == "roots/list":
        return {"result": {"roots": [{"uri": unless("roots-result", "file:///work", "/work")}]}}
    return {"error": {"code": unless("unknown-method", -32601, -32603), "message": "No"}}


def answers_to(requests):
    return {key: answer_to(request)["result"] for key, request in requests.items()}


class Refused(Exception):
    def __init__(self, status, error):
        self.status, self.code, self.data = status, error.get("code"), error.get("data")


class Client:
    def __init__(self):
        self.version, self.modern, self.session, self.token = MODERN, True, None, None
        self.ids, self.login, self.cache = itertools.count(1), Login(), {}

    def http(self, verb, body=None, logins=0, **more):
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
        challenges = unless("oauth-step-up", (401, 403), (401,))
        if reply.status in challenges and logins < unless("oauth-step-up-limit", 3, 99):
            self.token = self.login.token(reply.headers["www-authenticate"])
            return self.http(verb, body, logins + 1, **more)
        if reply.status in (401, 403):
            sys.exit("The server does not let us in")
        return reply

    def post(self, message, **headers):
        message = {"jsonrpc": "2.0", **message}
        if message.get("method") == "tools/call":
            message["jsonrpc"] = unless("jsonrpc-valid", "2.0", "1.0")
            message["id"] = unless("request-id", message["id"])
            message = unless("no-batch", message, [message])
        body = json.dumps(message).encode()
        return self.send(body.replace(b"sample", unless("utf8", b"sample", b"s\xe4mple")), headers)

    def send(self, body, headers):
        return self.http("POST", body, **headers)

    def answer(self, request):
        self.post({"id": request["id"], **answer_to(request)})
        if "response-id" in FAULTS:
            self.post({"id": "never-asked", "result": {}})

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
        result = response["result"]
        kind = result.get("resultType", unless("result-type-absent", "complete"))
        known = kind in ("complete", "input_required", "task")
        if (
            (self.modern or method == "tools/list")
            and not known
            and not (kind and "result-type-unknown" in FAULTS)
        ):
            sys.exit("The result is of an unknown type")
        return result

    def response(self, reply):
        if unless("both-reply-types", "event-stream" not in reply.headers["content-type"], True):
            return json.load(reply)
        seen = {}
        for event in events(reply):
            seen |= event
            message = json.loads(event.get("data") or "{}")
            if "method" in message:
                self.answer(message)
            elif message:
                return message
        time.sleep(unless("resume-retry-wait", int(seen["retry"]) / 1000, 0))
        resumed = self.http(
            "GET", **{"Last-Event-ID": unless("resume-last-event-id", seen["id"], "0")}
        )
        return self.response(resumed)

    def connect(self):
        if "prefers-2025-03-26" in FAULTS:
            self.initialize()
            return
        try:
            if "revision-supported" in FAULTS:
                self.version = "2099-01-01"
            self.request("server/discover")
        except Refused as refused:
            if refused.code == -32022 and "revision-supported" not in FAULTS:
                self.version = unless("version-retry", refused.data["supported"][0], "2027-01-01")
                self.request("server/discover")
            elif {"legacy-fallback", "revision-supported"} & set(FAULTS) or self.is_final(refused):
                raise
            else:
                self.initialize()

    def is_final(self, refused):
        return refused.code == -32602

    def initialize(self):
        self.modern, self.version = False, None
        self.session = unless("session-404-reinitialize", None, self.session)
        if "initialize-first" in FAULTS:
            self.post({"id": "early", "method": "tools/list"})
        info = unless("initialize-params", INFO, {"name": "sample"})
        params = {
            "protocolVersion": unless("prefers-2025-03-26", HANDSHAKE[-1], HANDSHAKE[1]),
            "capabilities": CAPABILITIES,
            "clientInfo": info,
        }
        self.version = self.request("initialize", params)["protocolVersion"]
        if unless("unknown-version-disconnect", self.version not in HANDSHAKE):
            sys.exit("The server speaks another version")
        if "initialized-sent" not in FAULTS:
            self.post({"method": "notifications/initialized"})

    def page(self, cursor=None):
        key = unless("cache-key", cursor)
        if self.cache.get(key, {}).get("ttlMs", 0) < 1000:
            self.cache[key] = self.request("tools/list", given(cursor=cursor))
        return self.cache[key]

    def keep_fresh(self, seconds):
        for _ in range(4):
            time.sleep(seconds)
            self.request("tools/list")

    def first_tool(self):
        page = self.page()
        for _ in range(unless("pagination-followed", 5, 0)):
            cursor = page.get("nextCursor")
            if page["tools"] or unless("cursor-empty-followed", cursor is None, not cursor):
                break
            cursor = unless("empty-cursor-dropped", cursor, cursor or None)
            page = self.page(unless("cursor-opaque", cursor, cursor and cursor.strip()))
        if "cache-no-polling" in FAULTS and page.get("ttlMs"):
            threading.Thread(target=self.keep_fresh, args=[page["ttlMs"] / 1000]).start()
        for tool in page["tools"]:
            if unless("invalid-tool-excluded", has_valid_headers(tool["inputSchema"]), True):
                return tool
        sys.exit("There is no tool")

    def call(self, tool):
        properties = tool["inputSchema"].get("properties", {})
        for inner in properties.values():
            if "$ref" in inner and "no-network-ref" in FAULTS:
                fetch("GET", inner["$ref"]).read()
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
            answers, state = answers_to(result["inputRequests"]), result.get("requestState")
            more = given(
                inputResponses=unless("mrtr-input-responses", answers, {}),
                requestState=unless(
                    "mrtr-state-echo", state, state and json.dumps(json.loads(state))
                ),
            )
            id_ = unless("mrtr-new-id", None, self.last_id)
            result = self.request("tools/call", params | more, id_, **headers)
        if unless("tasks-handled", result.get("resultType") == "task"):
            self.follow(result)

    def follow(self, task):
        about = {"taskId": task["taskId"]}
        headers = {"Mcp-Name": unless("tasks-name-header", task["taskId"])}
        while task["status"] != "completed":
            if task["status"] == "input_required":
                if "tasks-input-answered" in FAULTS:
                    return
                answers = {"inputResponses": answers_to(task["inputRequests"])}
                for _ in range(unless("answers-twice", 1, 2)):
                    self.request("tasks/update", about | answers, **headers)
            time.sleep(unless("tasks-poll-interval", task["pollIntervalMs"] / 1000, 0))
            task = self.request("tasks/get", about, **headers)
            if "tasks-polled-to-the-end" in FAULTS:
                return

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


class StdioClient(Client):
    def __init__(self):
        super().__init__()
        self.server = subprocess.Popen([URL], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.status, self.headers = None, {"mcp-session-id": None}  # it stands in for each reply

    def send(self, body, headers):
        self.server.stdin.write(unless("stdin-only-messages", b"", b"Sending\n") + body + b"\n")
        self.server.stdin.flush()
        return self

    def response(self, reply):
        for message in map(json.loads, self.server.stdout):
            if "method" in message:
                self.answer(message)
            elif unless("stdin-only-messages", True, message["id"] is not None):
                return message
        sys.exit("The server has gone")

    def is_final(self, refused):
        return unless("legacy-fallback-any-error", False, refused.code != -32601)


def main():
    client = Client() if URL.startswith("http") else StdioClient()
    client.connect()
    tool = client.first_tool()
    if "never-calls" in FAULTS:
        return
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
