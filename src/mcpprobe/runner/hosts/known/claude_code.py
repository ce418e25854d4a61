"""Claude Code."""

import json
from pathlib import Path

from mcpprobe.runner.hosts.host import DUMMY_KEY, PROMPT, SERVER, Host, Invocation, TapAddress
from mcpprobe.runner.hosts.model_apis import Messages


def _invocation(home: Path, model: str, tap: TapAddress) -> Invocation:
    servers = ["--mcp-config", "servers.json", "--strict-mcp-config"]
    env = {
        "ANTHROPIC_BASE_URL": model,
        "ANTHROPIC_API_KEY": DUMMY_KEY,
        "CLAUDE_CONFIG_DIR": str(home / ".claude"),
        "CLAUDE_CODE_DISABLE_CLAUDE_MDS": "1",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_TMPDIR": str(home / "tmp"),
        "DISABLE_AUTOUPDATER": "1",
        "ENABLE_TOOL_SEARCH": "false",  # or the model gets only a tool to search with
    }
    return Invocation(
        ["-p", PROMPT, *servers, "--setting-sources", "user", "--allowedTools", f"mcp__{SERVER}"],
        env,
        {"servers.json": json.dumps({"mcpServers": {SERVER: tap.entry}})},
    )


HOST = Host(
    "claude-code",
    "Claude Code",
    program="claude",
    package="@anthropic-ai/claude-code",
    api=Messages(),
    prefix=f"mcp__{SERVER}__",
    invocation=_invocation,
    version=r"claude-(?:cli|code)/(\S+)",
    wrapping=r"(?s)<system-reminder>.*?</system-reminder>",
)
