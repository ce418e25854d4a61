"""Codex."""

import json
from pathlib import Path

from mcpprobe.runner.hosts.host import PROMPT, SERVER, Host, Invocation, TapAddress
from mcpprobe.runner.hosts.model_apis import MODEL, Responses

_CONFIG = """\
model = "{name}"
model_provider = "{name}"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features.plugins = false
features.shell_snapshot = false

[model_providers.{name}]
name = "{name}"
base_url = "{model}/v1"
wire_api = "responses"

[mcp_servers.{server}]
required = true
default_tools_approval_mode = "approve"
"""


def _invocation(home: Path, model: str, tap: TapAddress) -> Invocation:
    headers = {f"http_headers.{name}": value for name, value in tap.headers.items()}
    keys = {key: value for key, value in tap.entry.items() if key not in ("type", "headers")}
    config = _CONFIG.format(name=MODEL, model=model, server=SERVER) + "".join(
        f"{key} = {json.dumps(value, ensure_ascii=False)}\n"
        for key, value in (keys | headers).items()
    )
    return Invocation(
        ["exec", "--skip-git-repo-check", PROMPT],
        {"CODEX_HOME": str(home / ".codex")},
        {".codex/config.toml": config},
    )


HOST = Host(
    "codex",
    "Codex",
    program="codex",
    package="@openai/codex",
    api=Responses(),
    prefix=f"mcp__{SERVER}__",
    invocation=_invocation,
    version=r"\bcodex[\w-]*/(\S+)",
    wrapping=r"\AWall time: .*\nOutput:",
)
