"""`mcpprobe.toml`: named targets and their options."""

import re
import shlex
from collections.abc import Callable, Collection
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple

from mcpprobe import system
from mcpprobe.errors import UsageError
from mcpprobe.files import read_text
from mcpprobe.targets.entries import Command, TargetEntry, applicable, merged, plain_path
from mcpprobe.targets.option_values import read_path, read_text_value, read_texts
from mcpprobe.targets.options import OPTIONS
from mcpprobe.targets.target import FIXTURE_PREFIX
from mcpprobe.targets.variables import REFERENCE

CONFIG_NAME = "mcpprobe.toml"
PORT = "{port}"

_KINDS = ("url", "command", "fixture", "client")
_FIELDS = {option.key: option.name for option in OPTIONS}
_EXAMPLE = '[targets.notes] with url = "http://localhost:8000/mcp" below it'
# What people write instead, where no close spelling would lead to the key.
_MEANT = {
    "args": "command",
    "cmd": "command",
    "stdio": "command",
    "token": "bearer_env",
    "token_env": "bearer_env",
    "client_secret": "client_secret_env",
    "wait": "url",
    "wait_for": "url",
    "servers": "targets",
    "type": "transport",
}


class Config(NamedTuple):
    path: Path
    entries: dict[str, TargetEntry]
    baselines: Path  # the folder

    def entry(self, name: str) -> TargetEntry:
        if name not in self.entries:
            close = get_close_matches(name, self.entries, n=1)
            advice = (
                f"Did you mean {close[0]!r}?" if close else f"It has {', '.join(self.entries)}."
            )
            raise UsageError(f"{self.path} has no target of that name. {advice}")
        return self.entries[name]


def is_name(text: str) -> bool:
    return re.fullmatch(r"\w[\w.+@-]{0,99}", text) is not None


def nearest_config(start: Path) -> Path | None:
    folders = (plain_path(start), *plain_path(start).parents)
    return next(filter(Path.is_file, (folder / CONFIG_NAME for folder in folders)), None)


def find_config(start: Path, root: Path | None = None) -> Path | None:
    """The nearest one upward from the `root` that the user named, or else from `start`."""
    for folder in map(plain_path, [root.expanduser(), start] if root else [start]):
        if (path := nearest_config(folder)) is None:
            continue
        was_named = root is not None and path.parent == plain_path(root.expanduser())
        if not was_named and system.is_planted(path, folder):
            raise UsageError(
                f"{path} belongs to another user and lies in a folder that anyone can write to, "
                "so none of its commands was run. If you have read it and mean to use it, "
                f"add --root {shlex.quote(str(path.parent))}, or copy it into a folder of your own."
            )
        return path
    return None


def read_config(path: Path, text: str | None = None) -> Config:
    """`text` is the file's, where that has been read already."""
    document = parsed_toml(path, read_text(path) if text is None else text)
    try:
        return _config(path, document)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None


def parsed_toml(path: Path, text: str) -> dict[str, Any]:
    import tomllib

    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{path} is not valid TOML: {error}.") from None


def settings_of(options: dict[str, Any], where: str, folder: Path) -> dict[str, Any]:
    """Options that are spelled as in the file, as fields of `Options`. None is left out."""
    for key in options:
        _known(
            key, [key for key in _READERS if key not in (*_KINDS, "start", "hosts")], f"in {where}"
        )
    return _as_fields(_table({k: v for k, v in options.items() if v is not None}, where, folder))


def _as_fields(values: dict[str, Any]) -> dict[str, Any]:
    return {_FIELDS.get(key, key): value for key, value in values.items()}


def _config(path: Path, document: dict[str, Any]) -> Config:
    folder = plain_path(path).parent
    for key in document:
        if key in _READERS:
            raise UsageError(f"{key} belongs under [targets.NAME] or [defaults].")
        _known(key, ("targets", "defaults", "baselines"), "at the top")
    defaults = _table(document.get("defaults", {}), "[defaults]", folder)
    if misplaced := [key for key in (*_KINDS, "start", "name") if key in defaults]:
        raise UsageError(f"{misplaced[0]} belongs to one target, not in [defaults].")
    targets = document.get("targets")
    if not targets or not isinstance(targets, dict):
        raise UsageError(f"give each target a table of its own, such as {_EXAMPLE}.")
    entries: dict[str, TargetEntry] = {}
    for name, table in targets.items():
        _check_name(name, table, entries)
        own = _table(table, f"[targets.{name}]", folder)
        entries[name] = _entry(name, own, defaults, folder / path.name)
    baselines = _read("baselines", read_path, document.get("baselines", "baselines"), "at the top")
    return Config(path, entries, folder / baselines)


def _check_name(name: str, table: Any, earlier: Collection[str]) -> None:
    """A name is also its baseline's file name, on any system."""
    if not is_name(name):
        raise UsageError(f"the name {name!r} may hold only letters, digits and . _ + @ -")
    if twin := [other for other in earlier if other.casefold() == name.casefold()]:
        raise UsageError(f"the names {twin[0]} and {name} differ only in case. Rename one.")
    if isinstance(table, dict):
        for key, inner in table.items():
            if key not in _READERS and isinstance(inner, dict) and inner.keys() & set(_KINDS):
                raise UsageError(f'quote a name that has a dot: [targets."{name}.{key}"].')


def _table(table: Any, where: str, folder: Path) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise UsageError(f"{where} must be a table, such as {_EXAMPLE}.")
    values = {}
    for key, given in table.items():
        _known(key, _READERS, f"in {where}")
        value = _read(key, _READERS[key], given, f"in {where}")
        values[key] = folder / value if isinstance(value, Path) else value
    return values


def _known(key: str, keys: Collection[str], where: str) -> None:
    if key not in keys:
        meant = [_MEANT[key]] if _MEANT.get(key) in keys else []
        close = meant or get_close_matches(key.lower(), keys, n=1)
        advice = f"Did you mean {close[0]!r}?" if close else f"The keys are {', '.join(keys)}."
        raise UsageError(f"unknown key {key!r} {where}. {advice}")


def _read(key: str, reader: Callable[[Any], Any], given: Any, where: str) -> Any:
    try:
        return reader(given)
    except TypeError as error:
        raise UsageError(f"{key} {where} takes {error}.") from None


def _entry(name: str, own: dict[str, Any], defaults: dict[str, Any], file: Path) -> TargetEntry:
    where, kinds = f"[targets.{name}]", [kind for kind in _KINDS if kind in own]
    if kinds == ["url", "command"]:
        raise UsageError(
            f"{where} has both url and command. A command that serves the URL is called start."
        )
    if "start" in own and kinds != ["url"]:
        raise UsageError(f"{where} has start, and so needs the url to wait for.")
    if len(kinds) != 1:
        raise UsageError(f"{where} needs exactly one of url, command, fixture and client.")
    what, start = own.pop(kinds[0]), own.pop("start", ())
    if kinds == ["url"] and PORT in what and not start:
        raise UsageError(f"{where} has {PORT} in its url, but no start command to give it to.")
    variables = frozenset(REFERENCE.findall(" ".join(start if isinstance(what, str) else what)))
    if kinds == ["client"] and "hosts" in own:
        raise UsageError(f"{where} is a client, and hosts are run against a server.")
    defaults = dict(defaults)
    hosts = own.pop("hosts", defaults.pop("hosts", ()))
    entry = TargetEntry(what, own, where, name, start, kinds == ["client"], variables, file)
    entry = replace(entry, hosts=() if entry.is_client else hosts)
    settings = merged(applicable(_as_fields(defaults), entry), _as_fields(own))
    return replace(entry, settings={"name": name, "cwd": file.parent, **settings})


def _command(value: Any) -> Command:
    try:
        words = system.split_command(value) if isinstance(value, str) else value
    except ValueError:
        raise TypeError("a command whose quotes are closed") from None
    if not words or not isinstance(words, list) or not all(type(w) in (str, int) for w in words):
        raise TypeError('a command, such as ["node", "server.js"]')
    return tuple(map(str, words))


def _fixture(value: Any) -> str:
    return FIXTURE_PREFIX + read_text_value(value).removeprefix(FIXTURE_PREFIX)


_READERS: dict[str, Callable[[Any], Any]] = {
    "url": read_text_value,
    "command": _command,
    "fixture": _fixture,
    "client": _command,
    "start": _command,
    "hosts": read_texts,
    **{option.key: option.kind.read for option in OPTIONS},
}
