"""Gemini CLI."""

import json
from pathlib import Path

from mcpprobe.runner.hosts.host import DUMMY_KEY, PROMPT, SERVER, Host, Invocation, TapAddress
from mcpprobe.runner.hosts.model_apis import GenerateContent

# With no user to ask, it hides its own write_file and the like, and with them a server's tools of
# the same name. This rule allows no call, since no arguments match it, but it keeps those listed.
_POLICY = """\
[[rule]]
toolName = "*"
argsPattern = "^never$"
decision = "ask_user"
priority = 100
"""


def _invocation(home: Path, model: str, tap: TapAddress) -> Invocation:
    settings = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "privacy": {"usageStatisticsEnabled": False},
        "telemetry": {"enabled": False},
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        "model": {"disableLoopDetection": True},
        "mcpServers": {SERVER: {**tap.entry, "trust": True}},
    }
    env = {
        "GOOGLE_GEMINI_BASE_URL": model,
        "GEMINI_API_KEY": DUMMY_KEY,
        "GEMINI_CLI_TRUST_WORKSPACE": "true",
        "GEMINI_CLI_NO_RELAUNCH": "true",
        "GEMINI_FORCE_FILE_STORAGE": "true",  # and not the user's keychain
    }
    # Without a .env of its own, it reads the nearest one above.
    files = {".gemini/settings.json": json.dumps(settings), ".env": ""}
    files[".gemini/policies/listed.toml"] = _POLICY
    return Invocation(["-m", "gemini-2.5-flash", "-p", PROMPT], env, files)


HOST = Host(
    "gemini-cli",
    "Gemini CLI",
    program="gemini",
    package="@google/gemini-cli",
    api=GenerateContent(),
    prefix=f"mcp_{SERVER}_",
    invocation=_invocation,
    version=r"GeminiCLI[\w-]*/([^\s/]+)",
    wrapping=r"</?untrusted_context>",
)
