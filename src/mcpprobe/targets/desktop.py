"""The servers in the configuration that a desktop client or an editor keeps."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from mcpprobe import system
from mcpprobe.errors import UsageError
from mcpprobe.files import read_text
from mcpprobe.spec.terms import Transport
from mcpprobe.targets.entries import Entry, Skipped, plain_path
from mcpprobe.targets.values import pairs_of
from mcpprobe.wire.values import Object, as_object, dig

_PLACES = (("mcpServers",), ("servers",), ("mcp", "servers"), ("context_servers",))
_URL_KEYS = ("url", "serverUrl", "httpUrl")
_PLACEHOLDER = re.compile(r"\$\{([^{}]+)\}")


def entries(document: Any, path: Path) -> list[Entry | Skipped] | None:
    """None when the document is no such configuration."""
    tables = [table for place in _PLACES if isinstance(table := dig(document, *place), dict)]
    folder = plain_path(path).parent
    # An editor keeps the file in a hidden folder of the workspace.
    workspace = folder.parent if folder.name.startswith(".") else folder
    items = [_item(name, server, workspace) for table in tables for name, server in table.items()]
    items += _of_other_projects(document)
    return items if tables or items else None


def _of_other_projects(document: Any) -> Iterator[Skipped]:
    for project in as_object(dig(document, "projects")).values():
        for name in as_object(dig(project, "mcpServers")):
            yield Skipped(name, "it belongs to one of the file's projects")


def _item(name: str, server: Any, workspace: Path) -> Entry | Skipped:
    if not isinstance(server, dict):
        return Skipped(name, "it is not an object", faulty=True)
    if server.get("disabled") is True or server.get("enabled") is False:
        return Skipped(name, "it is disabled")
    try:
        return _Server(name, server, workspace).entry()
    except UsageError as error:
        return Skipped(name, str(error), faulty=True)


def _reference(_written: str, name: str) -> str:
    """To be read when the target runs, and kept out of the evidence."""
    return f"${{{name}}}"


def _value(written: str, name: str) -> str:
    return os.environ.get(name, written)


class _Server:
    def __init__(self, name: str, fields: Object, workspace: Path) -> None:
        self._name, self._fields, self._workspace = name, fields, workspace

    def entry(self) -> Entry:
        url = next((self._fields[key] for key in _URL_KEYS if self._fields.get(key)), None)
        kind = self._fields.get("type") or self._fields.get("transport")
        if self._fields.get("command") and (url is None or kind == "stdio"):
            return self._on_stdio()
        if not isinstance(url, str):
            raise UsageError("it has neither a command nor a URL")
        settings: dict[str, Any] = {"name": self._name, "headers": self._pairs("headers", ": ")}
        if kind == "sse":
            settings["transport"] = Transport.SSE
        return Entry(self._filled(url), settings, self._name)

    def _on_stdio(self) -> Entry:
        program, arguments = self._fields["command"], self._fields.get("args") or []
        if not isinstance(program, str) or not isinstance(arguments, list):
            raise UsageError("its command must be text, and its args a list")
        if not all(type(word) in (str, int, float) for word in arguments):
            raise UsageError("its args must be texts")
        cwd = self._path("cwd") or self._workspace
        env = (*self._from_env_file(), *self._pairs("env", "="))
        if not arguments and not (cwd / self._filled(program, _value)).exists():
            with suppress(ValueError):  # some clients take the whole command line as `command`
                program, *arguments = system.split_command(program)
        own = {pair.partition("=")[0] for pair in env}
        variables: set[str] = set()

        def of_command(written: str, name: str) -> str:
            """One that is unset or the server's own is the server's to expand."""
            if written[2:-1] in own:
                return written
            if not os.environ.get(name, "").strip():
                return os.environ.get(name, written)
            variables.add(name)
            return _reference(written, name)

        words = tuple(self._filled(str(word), of_command) for word in (program, *arguments))
        settings = {"name": self._name, "cwd": cwd, "env": env}
        return Entry(words, settings, self._name, variables=frozenset(variables))

    def _from_env_file(self) -> tuple[str, ...]:
        path = self._path("envFile")
        if path is None:
            return ()
        from io import StringIO

        from dotenv import dotenv_values

        values = dotenv_values(stream=StringIO(read_text(path)))
        return pairs_of({name: value for name, value in values.items() if value is not None}, "=")

    def _path(self, key: str) -> Path | None:
        value = self._fields.get(key)
        if value is not None and not isinstance(value, str):
            raise UsageError(f"its {key} must be text")
        return self._workspace / Path(self._filled(value, _value)).expanduser() if value else None

    def _pairs(self, key: str, separator: str) -> tuple[str, ...]:
        table = self._fields.get(key) or {}
        try:
            given = {name: value for name, value in table.items() if value is not None}
            return tuple(map(self._filled, pairs_of(given, separator)))
        except (TypeError, AttributeError):
            raise UsageError(f"its {key} must be an object of names and texts") from None

    def _filled(self, text: str, variable: Callable[[str, str], str] = _reference) -> str:
        """The clients' placeholders. `variable` is given one as it is written, and its name."""

        def value(match: re.Match[str]) -> str:
            inner = match[1]
            if inner.startswith("input:"):
                raise UsageError(f"the client would prompt for {match[0]}; use ${{env:VAR}} there")
            name, has_default, default = inner.removeprefix("env:").partition(":-")
            if has_default and not os.environ.get(name):
                return default
            if (known := self._known().get(inner)) is not None:
                return known
            return variable(match[0], name)

        return _PLACEHOLDER.sub(value, text)

    def _known(self) -> dict[str, str]:
        return {
            "workspaceFolder": str(self._workspace),
            "workspaceFolderBasename": self._workspace.name,
            "userHome": str(Path.home()),
            "pathSeparator": os.sep,
            "/": os.sep,
        }
