"""The servers in a host's or an editor's configuration, with that host's placeholders filled in."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import Any

from mcpprobe import system
from mcpprobe.errors import UsageError
from mcpprobe.files import read_text
from mcpprobe.spec.terms import Transport
from mcpprobe.targets.entries import Skipped, TargetEntry, name_of, plain_path
from mcpprobe.targets.option_values import RESERVED_HEADER, pairs_of
from mcpprobe.targets.options import Options
from mcpprobe.targets.variables import LiteralPair
from mcpprobe.wire.values import Object, as_list, as_object, dig

_BRACED = r"\$\{(?P<braced>[^{}]+)\}"
_BARE = r"\$(?P<bare>[A-Za-z_]\w*)"
_WHOLE_VALUE = re.compile(rf"\s*(\w+ +)?{_BARE}\s*")
_PROMPTED = ("input:", "user_config.", "command:", "config:")

# Is given a placeholder as it is written, and the name of its variable.
Variable = Callable[[str, str], str]

_PLACES = (
    ("mcpServers",),
    ("servers",),
    ("mcp", "servers"),
    ("settings", "mcp", "servers"),  # a VS Code workspace
    ("customizations", "vscode", "mcp", "servers"),  # a dev container
    ("context_servers",),  # Zed
)
_URL_KEYS = ("httpUrl", "url", "serverUrl")
_GEMINI_KEYS = {"httpUrl", "trust", "includeTools", "excludeTools"}
_NOT_GEMINI = ("mcp.json", "claude_desktop_config.json", ".claude.json", "plugin.json")


class Syntax(Enum):
    BRACES = _BRACED  # Claude Code, VS Code, Cursor and most others
    GEMINI = f"{_BRACED}|{_BARE}"
    OPENCODE = r"\{(?P<braced>(?:env|file):[^{}]+)\}"
    CODEX = r"(?!)"  # which has none


def reference(_written: str, name: str) -> str:
    """To be read when the target runs, and kept out of the evidence."""
    return f"${{{name}}}"


def value(written: str, name: str) -> str:
    return os.environ.get(name, written)


@dataclass(frozen=True)
class Placeholders:
    syntax: Syntax
    folder: Path  # of the file
    may_be_gemini: bool = False  # nothing shows whose file it is

    @property
    def workspace(self) -> Path:
        """An editor keeps the file in a hidden folder of the workspace."""
        return self.folder.parent if self.folder.name.startswith(".") else self.folder

    def setting(self, text: str) -> str:
        """The value of a header or a variable, which alone may come from a file."""
        if bare := _WHOLE_VALUE.fullmatch(text):
            is_set = bare["bare"] in os.environ
            if self.syntax is Syntax.GEMINI or (self.may_be_gemini and is_set):
                return text.replace(f"${bare['bare']}", reference("", bare["bare"]))
        return self.filled(text, files=True)

    def is_verbatim(self, text: str) -> bool:
        """Whether it has a `${VAR}` that its host would pass on as it is."""
        return self.syntax in (Syntax.CODEX, Syntax.OPENCODE) and "${" in text

    def filled(self, text: str, variable: Variable = reference, files: bool = False) -> str:
        def replacement(match: re.Match[str]) -> str:
            if name := match.groupdict().get("bare"):
                return variable(match[0], name) if os.environ.get(name, "").strip() else match[0]
            inner = match["braced"]
            if inner.startswith(_PROMPTED):
                raise UsageError(f"the client would prompt for {match[0]}; use ${{env:VAR}} there")
            if inner.startswith("file:"):
                if not files:
                    raise UsageError(f"{match[0]} is read only for a header or a variable")
                return read_text(self.folder / Path(inner[5:]).expanduser()).strip()
            name, has_default, default = inner.removeprefix("env:").partition(":-")
            if (known := self._known().get(name)) is not None:
                return known
            if has_default and not os.environ.get(name):
                return default
            return variable(match[0], name)

        return re.sub(self.syntax.value, replacement, text)

    def _known(self) -> dict[str, str]:
        workspace = str(self.workspace)
        return {
            "workspaceFolder": workspace,
            "workspaceFolderBasename": self.workspace.name,
            "userHome": str(Path.home()),
            "pathSeparator": os.sep,
            "/": os.sep,
            "extensionPath": str(self.folder),
            "workspacePath": str(Path.cwd()),
            "CLAUDE_PLUGIN_ROOT": workspace,
            "CLAUDE_PROJECT_DIR": os.environ.get("CLAUDE_PROJECT_DIR", workspace),
        }


def entries(document: Any, path: Path) -> list[TargetEntry | Skipped] | None:
    """None when the document is no such configuration."""
    path = plain_path(path)
    tables = list(_tables(as_object(document), path))
    items = [
        _excluded(name, document) or _item(name, server, placeholders)
        for table, placeholders in tables
        for name, server in table.items()
    ]
    items += _of_other_projects(document)
    return items if tables or items else None


def codex_entries(document: Object, path: Path) -> list[TargetEntry | Skipped]:
    placeholders = Placeholders(Syntax.CODEX, plain_path(path).parent)
    return [_item(*server, placeholders) for server in as_object(document["mcp_servers"]).items()]


def _tables(document: Object, path: Path) -> Iterator[tuple[Object, Placeholders]]:
    found = {place: t for place in _PLACES if isinstance(t := dig(document, *place), dict)}
    for place, table in found.items():
        if place == ("mcpServers",) and _is_geminis(table, path):
            yield table, Placeholders(Syntax.GEMINI, path.parent)
        elif place == ("mcp", "servers") and _is_opencodes(table):
            yield table, Placeholders(Syntax.OPENCODE, path.parent)
        else:
            unknown = place == ("mcpServers",) and not path.name.endswith(_NOT_GEMINI)
            yield table, Placeholders(Syntax.BRACES, path.parent, may_be_gemini=unknown)
    if found:
        return
    if _is_opencodes(table := as_object(document.get("mcp"))):
        yield table, Placeholders(Syntax.OPENCODE, path.parent)
        return
    # A plugin's .mcp.json may have its servers at the top.
    table = {name: server for name, server in document.items() if not name.startswith("$")}
    if all(isinstance(server, dict) for server in table.values()) and any(
        isinstance(server.get(key), str)
        for server in table.values()
        for key in ("command", *_URL_KEYS)
    ):
        yield table, Placeholders(Syntax.BRACES, path.parent)


def _is_geminis(table: Object, path: Path) -> bool:
    is_named = path.name == "gemini-extension.json" or path.parent.name == ".gemini"
    has_keys = any(_GEMINI_KEYS & as_object(server).keys() for server in table.values())
    return is_named or (has_keys and not path.name.endswith(_NOT_GEMINI))


def _is_opencodes(table: Object) -> bool:
    return any(dig(server, "type") in ("local", "remote") for server in table.values())


def _excluded(name: str, document: Any) -> Skipped | None:
    """By Gemini CLI's settings."""
    allowed = dig(document, "mcp", "allowed")
    is_left_out = isinstance(allowed, list) and allowed and name not in allowed
    if is_left_out or name in as_list(dig(document, "mcp", "excluded")):
        return Skipped(name, "the file's mcp.allowed or mcp.excluded leaves it out")
    return None


def _of_other_projects(document: Any) -> Iterator[Skipped]:
    for project in as_object(dig(document, "projects")).values():
        for name in as_object(dig(project, "mcpServers")):
            yield Skipped(name, "it belongs to one of the file's projects")


def _item(name: str, server: Any, placeholders: Placeholders) -> TargetEntry | Skipped:
    if not isinstance(server, dict):
        return Skipped(name, "it is not an object", faulty=True)
    if server.get("disabled") is True or server.get("enabled") is False:
        return Skipped(name, "it is disabled")
    if isinstance(nested := server.get("command"), dict):  # Zed's earlier form
        server = {**server, **nested, "command": nested.get("path")}
    if not any(map(server.get, ("command", *_URL_KEYS))):
        if server.get("source") == "extension" or "settings" in server:
            return Skipped(
                name, "an extension of the editor starts it, and the file does not say how"
            )
        if server.keys() == {"enabled"}:
            return Skipped(name, "it is only switched on here, and defined elsewhere")
    try:
        return _Server(name, server, placeholders).entry()
    except UsageError as error:
        return Skipped(name, str(error), faulty=True)


class _Server:
    def __init__(self, name: str, fields: Object, placeholders: Placeholders) -> None:
        self._name, self._fields, self._placeholders = name, fields, placeholders
        self._settings: dict[str, Any] = {"name": name}
        patience = fields.get("startup_timeout_sec")
        if isinstance(patience, int | float) and patience > Options.start_timeout:
            self._settings["start_timeout"] = patience

    def entry(self) -> TargetEntry:
        url = next((self._fields[key] for key in _URL_KEYS if self._fields.get(key)), None)
        kind = self._fields.get("type") or self._fields.get("transport")
        if self._fields.get("command") and (url is None or kind in ("stdio", "local")):
            return self._on_stdio()
        if not isinstance(url, str):
            raise UsageError("it has neither a command nor a URL")
        settings = {**self._settings, "headers": tuple(self._headers())}
        if any(
            isinstance(h, LiteralPair) for h in settings["headers"]
        ) or self._placeholders.is_verbatim(url):
            raise UsageError("its host does not fill in ${…}, and would send that as it is written")
        if kind == "sse":
            settings["transport"] = Transport.SSE
        return TargetEntry(self._placeholders.filled(url), settings, self._name)

    def _headers(self) -> Iterator[str]:
        """Codex names variables apart, and leaves out a header whose variable is not set."""
        is_codex = self._placeholders.syntax is Syntax.CODEX
        headers = list(self._pairs("http_headers" if is_codex else "headers", ": "))
        for header, name in as_object(self._fields.get("env_http_headers")).items():
            if os.environ.get(str(name), "").strip():
                headers.append(f"{header}: {reference('', name)}")
        if (name := self._fields.get("bearer_token_env_var")) is not None:
            if not (isinstance(name, str) and name.isidentifier() and name in os.environ):
                # Only what looks like a name is shown: it may be the token itself.
                which = f" {name}," if str(name).isidentifier() and str(name).isupper() else ""
                raise UsageError(
                    f"its bearer_token_env_var names a variable,{which} which is not set"
                )
            headers.append(f"Authorization: Bearer {reference('', name)}")
        last = {name_of(header).lower(): header for header in headers}
        return (header for name, header in last.items() if not RESERVED_HEADER.fullmatch(name))

    def _on_stdio(self) -> TargetEntry:
        program, arguments = self._fields["command"], self._fields.get("args") or []
        is_split = isinstance(program, list)
        if isinstance(program, list) and isinstance(arguments, list):
            program, *arguments = (*program, *arguments)
        if not isinstance(program, str) or not isinstance(arguments, list):
            raise UsageError("its command must be text, and its args a list")
        if not all(type(word) in (str, int, float) for word in arguments):
            raise UsageError("its args must be texts")
        filled = self._placeholders.filled
        cwd = self._path("cwd") or self._placeholders.workspace
        env = (*self._from_env_file(), *self._pairs("env", "="), *self._pairs("environment", "="))
        if not (is_split or arguments or (cwd / filled(program, value)).exists()):
            with suppress(ValueError):  # some clients take the whole command line as `command`
                program, *arguments = system.split_command(program)
        own = {pair.partition("=")[0] for pair in env}
        variables: set[str] = set()

        def of_command(written: str, name: str) -> str:
            """One that is unset or the server's own is the server's to expand."""
            if written.strip("${}") in own:
                return written
            if not os.environ.get(name, "").strip():
                return os.environ.get(name, written)
            variables.add(name)
            return reference(written, name)

        words = tuple(filled(str(word), of_command) for word in (program, *arguments))
        settings = {**self._settings, "cwd": cwd, "env": env}
        return TargetEntry(words, settings, self._name, variables=frozenset(variables))

    def _from_env_file(self) -> tuple[str, ...]:
        path = self._path("envFile")
        if path is None:
            return ()
        from io import StringIO

        from dotenv import dotenv_values

        values = dotenv_values(stream=StringIO(read_text(path)))
        return pairs_of({name: text for name, text in values.items() if text is not None}, "=")

    def _path(self, key: str) -> Path | None:
        given = self._fields.get(key)
        if given is not None and not isinstance(given, str):
            raise UsageError(f"its {key} must be text")
        if not given:
            return None
        return (
            self._placeholders.workspace
            / Path(self._placeholders.filled(given, value)).expanduser()
        )

    def _pairs(self, key: str, separator: str) -> Iterator[str]:
        table = self._fields.get(key) or {}
        try:
            pairs = pairs_of({n: text for n, text in table.items() if text is not None}, separator)
        except (TypeError, AttributeError):
            raise UsageError(f"its {key} must be an object of names and texts") from None
        for pair in pairs:
            name, _, text = pair.partition(separator)
            if self._placeholders.is_verbatim(text):
                yield LiteralPair(pair)
            else:
                yield name + separator + self._placeholders.setting(text)
