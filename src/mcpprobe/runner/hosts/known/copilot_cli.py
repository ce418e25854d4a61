"""GitHub's Copilot CLI."""

import json
from pathlib import Path

from mcpprobe.runner.hosts.host import PROMPT, SERVER, Host, Invocation, TapAddress
from mcpprobe.runner.hosts.model_apis import MODEL, ChatCompletions


def _invocation(home: Path, model: str, tap: TapAddress) -> Invocation:
    env = {
        "COPILOT_OFFLINE": "true",  # no login, telemetry or server of GitHub's
        "COPILOT_AUTO_UPDATE": "false",
        "COPILOT_PROVIDER_BASE_URL": f"{model}/v1",
        "COPILOT_MODEL": MODEL,
    }
    servers = {"mcpServers": {SERVER: {**tap.entry, "tools": ["*"]}}}
    return Invocation(
        ["-p", PROMPT, "--no-custom-instructions", "--allow-tool", SERVER],
        env,
        {".copilot/mcp-config.json": json.dumps(servers)},
    )


HOST = Host(
    "copilot-cli",
    "Copilot CLI",
    program="copilot",
    package="@github/copilot",
    api=ChatCompletions(),
    prefix=f"{SERVER}-",
    invocation=_invocation,
    version=r"copilot-cli/(\S+)",
)
