"""opencode."""

import json
from pathlib import Path

from mcpprobe.runner.hosts.host import DUMMY_KEY, PROMPT, SERVER, Host, Invocation, TapAddress
from mcpprobe.runner.hosts.model_apis import MODEL, ChatCompletions

_OFF = ("AUTOUPDATE", "DEFAULT_PLUGINS", "LSP_DOWNLOAD", "MODELS_FETCH", "PROJECT_CONFIG", "SHARE")


def _invocation(home: Path, model: str, tap: TapAddress) -> Invocation:
    local = {"type": "local", "command": tap.command}
    remote = {"type": "remote", "url": tap.url, "headers": tap.headers, "oauth": False}
    takes = {"input": ["text", "image", "audio", "pdf"], "output": ["text"]}
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{model}/v1", "apiKey": DUMMY_KEY},
        "models": {MODEL: {"modalities": takes}},
    }
    config = {
        "model": f"{MODEL}/{MODEL}",
        "provider": {MODEL: provider},
        "enabled_providers": [MODEL],
        "snapshot": False,
        "mcp": {SERVER: local if tap.command else remote},
    }
    env = {f"OPENCODE_DISABLE_{feature}": "1" for feature in _OFF}
    env["OPENCODE_CONFIG"] = str(home / "opencode.json")
    return Invocation(["run", PROMPT], env, {"opencode.json": json.dumps(config)})


HOST = Host(
    "opencode",
    "opencode",
    program="opencode",
    package="opencode-ai",
    api=ChatCompletions(),
    prefix=f"{SERVER}_",
    invocation=_invocation,
    version=r"opencode/(\S+)",
)
