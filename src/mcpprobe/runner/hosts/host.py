"""What it takes to drive one host. Each module in `known/` makes one `Host`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from mcpprobe.runner.hosts.model_apis import ModelApi, OfferedTool
from mcpprobe.spec.terms import Transport

SERVER = "server"  # the server's name in each host's settings, and so in its tools' names
PROMPT = "go"
DUMMY_KEY = "stand-in"


class TapAddress(NamedTuple):
    """How a host reaches the tap: by a command on stdio, and else by a URL and headers."""

    transport: Transport
    command: Sequence[str] = ()
    url: str = ""
    headers: Mapping[str, str] = {}

    @property
    def entry(self) -> dict[str, Any]:
        """As most hosts spell it under `mcpServers`."""
        if self.command:
            return {"type": "stdio", "command": self.command[0], "args": self.command[1:]}
        return {"type": self.transport.value, "url": self.url, "headers": self.headers}


class Invocation(NamedTuple):
    arguments: Sequence[str]
    env: Mapping[str, str]
    files: Mapping[str, str]  # texts, by their paths in the temporary home


@dataclass(frozen=True)
class Host:
    name: str
    title: str
    program: str  # on PATH
    package: str  # on npm
    api: ModelApi
    prefix: str  # of the server's tools, which tells them from the host's own
    # From the temporary home, the stand-in's URL and the tap. It turns off telemetry and updates.
    invocation: Callable[[Path, str, TapAddress], Invocation]
    # Finds the version in its User-Agent, or in its clientInfo as NAME/VERSION. Failing that, the
    # host is started once more with `--version`.
    version: str
    wrapping: str = ""  # a pattern for the words that it puts around every result

    def own_name(self, tool: OfferedTool) -> str | None:
        """The name without the host's prefix, or None for a tool that is not the server's."""
        whole = f"{tool.namespace}__{tool.name}" if tool.namespace else tool.name
        return whole.removeprefix(self.prefix) if whole.startswith(self.prefix) else None


class InstalledHost(NamedTuple):
    host: Host
    program: Path
