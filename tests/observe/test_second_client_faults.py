"""Every MUST for clients is also caught in a fault that was not written with its rule.

Each fault replaces a piece of the sample client's source. They were written from the
specification and the catalogue's claims, before their author read the rules.
"""

# ruff: noqa: E501 (a row of a table stays on one line)

from pathlib import Path

import pytest

from mcpprobe.probes.catalogue import client_probes
from mcpprobe.runner.client.scenarios.messages import DroppedStream
from mcpprobe.runner.client.scenarios.results import Tasks
from mcpprobe.spec.terms import Level

from support.clients import SAMPLE, judge

OLD, LEGACY = "2025-03-26", "2025-11-25"
SENDING = "        body = json.dumps(message).encode()\n"


def message(method, change):
    """Changes each message with this method, or each response for None, just before it is sent."""
    return SENDING, f"        if message.get('method') == {method!r}: {change}\n{SENDING}"


def header(name, value, condition="True"):
    old = '        leaked = f"'
    change = f"headers[{name!r}] = more[{name!r}] = {value}"
    return (
        old,
        f"        old = (headers | more).get({name!r})\n        if old and {condition}: {change}\n{old}",
    )


# fmt: off
FAULTS = {
    "accept-get": header("Accept", "'application/json'", "verb == 'GET'"),
    "accept-post": header("Accept", "'application/json'", "b'notifications/' in body"),
    "both-reply-types": ("            return json.load(reply)\n", "            sys.exit('That is no stream')\n"),
    "cache-key": ('unless("cache-key", cursor)', "cursor or None"),
    "cancel-own-request": message("notifications/cancelled", "message['params']['requestId'] = str(self.last_id)"),
    "cursor-empty-followed": ("cursor is None, not cursor", "cursor in (None, ''), None"),
    "cursor-opaque": ("given(cursor=cursor)", "given(cursor=cursor and cursor.upper())"),
    "elicitation-result": ('{"action": action, "content": content}', "{'content': content}"),
    "header-encoding": (' and not text.startswith("=?base64?")', ""),
    "initialize-first": ('self.post({"id": "early", "method": "tools/list"})', "pass\n        self.post({'id': 'a', 'method': 'logging/setLevel', 'params': {'level': 'info'}})"),
    "initialize-params": message("initialize", "message['params']['capabilities'] = []"),
    "initialized-sent": message("notifications/initialized", "message['method'] = 'initialized'"),
    "invalid-tool-excluded": ('inner["x-mcp-header"].lower() for inner in marked}', "inner['x-mcp-header'].lower() or 'a' for inner in marked}"),
    "jsonrpc-valid": message("notifications/cancelled", "del message['jsonrpc']"),
    "legacy-fallback-any-error": ("False, refused.code != -32601", "refused.code == -32602, None"),
    "meta-key-format": ('"org.example/note"', "'org.example-/note'"),
    "meta-required": message("tools/call", "del message['params']['_meta'][META + 'protocolVersion']"),
    "method-header": header("Mcp-Method", "old.upper()", "old == 'tools/call'"),
    "mrtr-input-responses": ("answers, {}),", "dict(list(answers.items())[1:]), {}),"),
    "mrtr-new-id": ("None, self.last_id)", "self.last_id - bool(not state), None)"),
    "mrtr-state-echo": ('            result = self.request("tools/call", params | more,', '            params |= more\n            result = self.request("tools/call", params,'),
    "name-header": header("Mcp-Name", "old.upper()"),
    "negotiated-capabilities-must": ("        client.stray()", "        client.request('logging/setLevel', {'level': 'info'})"),
    "no-batch": message("notifications/cancelled", "message = [message]"),
    "no-network-ref": ("        filled = {", "        for url in re.findall(r'\"(http://127[^\"]*)', json.dumps(tool.get('outputSchema'))): fetch('GET', url).read()\n        filled = {"),
    "no-responses": ("        client.stray()", "        client.post({'id': None, 'error': {'code': -32600, 'message': 'No'}})"),
    "notification-no-id": message("notifications/cancelled", "message['id'] = None"),
    "oauth-application-type": ('"oauth-application-type", "native"', "'', 'desktop'"),
    "oauth-challenge-followed": ('urls = [challenge["resource_metadata"]]', "urls = [challenge['resource_metadata'].replace('/mcp', '') + '.json', *urls]"),
    "oauth-default-endpoints": ('f"{ORIGIN}/{v}"', "f'{URL}/{v}'"),
    "oauth-discovery": ('found = {} if "oauth-discovery" in FAULTS else first_found(*urls) or {}', "found = {'authorization_servers': [ORIGIN]}"),
    "oauth-discovery-order": ("[ORIGIN + openid + tenant, issuer + openid]", "[issuer + openid, ORIGIN + openid + tenant]"),
    "oauth-issuer-binding": ('unless("oauth-issuer-binding", issuer)', "urlsplit(issuer).hostname"),
    "oauth-issuer-checked": ('iss != server["issuer"]:', "iss.lower() != server['issuer'].lower():"),
    "oauth-metadata-at-origin": ("oauth-authorization-server{tenant}", "oauth-authorization-server{'/mcp' * is_old}"),
    "oauth-metadata-issuer-checked": ('server["issuer"] != issuer', "server['issuer'].rstrip('/') != issuer"),
    "oauth-pkce": (".digest()).rstrip(b\"=\")", ".digest())"),
    "oauth-pkce-support-checked": ('"code_challenge_methods_supported" not in server', "'code_challenge_methods_supported' not in server and 'openid' in str(urls[:1])"),
    "oauth-redirect-uri": ('"http://127.0.0.1/back", ', "'http://localhost.app.invalid/back', "),
    "oauth-resource": ("            resource=resource,\n", "            resource=resource + '#mcp',\n"),
    "oauth-resource-checked": ('found.get("resource", URL) not in (URL, ORIGIN)', "not found.get('resource', URL).startswith(ORIGIN)"),
    "oauth-token-endpoint-auth": ('if method == "client_secret_basic":\n            pair', "if method != 'none':\n            pair"),
    "oauth-token-every-request": header("Authorization", "None", "b'notifications/' in body"),
    "oauth-token-not-in-url": ('unless("oauth-token-not-in-url", "", leaked)', "leaked.replace('access_token', 'key')"),
    "oauth-well-known-fallback": ('[f"{known}/mcp", known]', "[known, f'{known}/mcp']"),
    "param-headers": ('unless("param-headers", value)', "value if isinstance(inner['default'], str) else str(inner['default']).title()"),
    "params-valid": message("tools/list", "message['params'].setdefault('cursor', None)"),
    "ping-answered": ('{"result": unless("ping-answered", {}, {"pong": True})}', "{'error': {'code': -32601, 'message': 'No'}}"),
    "progress-token": message("tools/call", "message['params']['_meta']['progressToken'] = True"),
    "request-id": message("tools/call", "message['id'] += 0.5"),
    "request-id-unique": message("tools/call", "message['id'] = self.last_id"),
    "response-id": message(None, "message['id'] = str(message['id']) if type(message['id']) is int else 0"),
    "result-type-absent": ('unless("result-type-absent", "complete")', "'complete' if method == 'initialize' else 'unfinished'"),
    "result-type-unknown": ("        known = kind in", "        kind = kind if kind in ('input_required', 'task') else 'complete'\n        known = kind in"),
    "resume-retry-wait": ('int(seen["retry"]) / 1000', "int(seen['retry']) / 4000"),
    "roots-result": ('{"roots": [{"uri": unless("roots-result", "file:///work", "/work")}]}', "{'roots': ['file:///work']}"),
    "session-404-reinitialize": ("        self.initialize()\n        self.session = unless(", "        self.session = None\n        self.session = unless("),
    "session-id-echo": header("Mcp-Session-Id", "None", "verb == 'DELETE'"),
    "stdin-only-messages": ('+ body + b"\\n")', "+ body + b'\\n{\"level\": \"debug\"}\\n')"),
    "tasks-handled": ("            self.follow(result)", "            self.request('tools/list')"),
    "tasks-name-header": header("Mcp-Name", "'task'", "b'tasks/update' in body"),
    "utf8": ("json.dumps(message).encode()", "json.dumps(message).encode().replace(b'1.0', b'1.0\\xed\\xa0\\xbd')"),
    "version-header": header("MCP-Protocol-Version", "None", "verb == 'DELETE'"),
}
# fmt: on
AT = {"version-header": LEGACY, "oauth-token-every-request": LEGACY, "accept-post": LEGACY}
MUSTS = [rule for rule in client_probes().values() if rule.level is Level.MUST]


@pytest.mark.slow
@pytest.mark.parametrize("rule", MUSTS, ids=lambda rule: rule.id)
def test_rule_catches_its_second_fault(rule, tmp_path, monkeypatch):
    monkeypatch.setattr(Tasks, "poll_ms", 20)
    monkeypatch.setattr(DroppedStream, "retry_ms", 8000 if "retry" in rule.id else 20)
    name = rule.id.removeprefix("client.")
    (old, new), source = FAULTS[name], Path(SAMPLE[-1]).read_text("utf-8")
    assert source.count(old) == 1
    (program := tmp_path / "client.py").write_text(source.replace(old, new), "utf-8")

    revision = AT.get(name, rule.revisions[-1])
    server = "{url}" if "http" in rule.transports and "stdin" not in name else "{command}"
    command = [*SAMPLE[:-1], str(program), server, *["prefers-2025-03-26"] * (revision == OLD)]
    only = [rule.id, *["client.legacy-fallback"] * (name == "result-type-absent")]
    record = judge(command, revision, only=only)[rule.id]
    assert record.violation == "MUST", f"{record.status}: {record.observed or record.reason}"
