"""Carries a user's comments over into a TOML file that is written anew."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

Key = tuple[str, ...]

_CONFLICT = re.compile(
    r"^<{7}[^\n]*\n(.*?)(?:^\|{7}.*?)?^={7}[^\n]*\n(.*?)^>{7}[^\n]*\n?", re.MULTILINE | re.DOTALL
)
_COMMENT = re.compile(r"""(?:^|["'\]\d][ \t])[ \t]*(#[^\n]*)""", re.MULTILINE)


class TomlLine(NamedTuple):
    """A table's header, or a key with its value."""

    key: Key
    text: str
    note: str = ""  # our own comment above it


@dataclass
class _Comments:
    above: list[str] = field(default_factory=list)
    beside: str = ""


def with_comments(lines: Sequence[TomlLine], earlier: str, ours: Collection[str]) -> str:
    """A comment stays with its key. When that is gone, it moves to the end and names the key."""
    found = _comments(earlier, ours)
    written = []
    for line in lines:
        own = found.pop(".".join(line.key), _Comments())
        written += [""] * line.text.startswith("[")
        written += [*own.above, *filter(None, [line.note]), f"{line.text}  {own.beside}".rstrip()]
    last = found.pop("", _Comments()).above
    for key, left in found.items():
        if said := [*left.above, *filter(None, [left.beside])]:
            name = "".join(c if c.isprintable() else "?" for c in key)
            last += [f"# On {name}, which is gone:", *said]
    return "\n".join([*written, *[""] * bool(last), *last, ""])


def _comments(text: str, ours: Collection[str]) -> dict[str, _Comments]:
    """By dotted key. Those after the last key are under the empty one."""
    if not any("#" in line and line not in ours for line in text.split("\n")):
        return {}
    import tomlkit  # it is slow to load and to parse
    from tomlkit.exceptions import TOMLKitError

    try:
        document = tomlkit.parse(_CONFLICT.sub(r"\1", text))
    except (TOMLKitError, RecursionError):
        return {"": _Comments(_loose(text, ours))}
    found, pending = {}, list[str]()
    for key, comment in _walk(document, ()):
        if key is None:
            pending += [comment] * (comment not in ours)
        else:
            found[".".join(key)], pending = _Comments(pending, comment), []
    own = {line for each in found.values() for line in (*each.above, each.beside)}
    theirs = "".join(side for _, side in _CONFLICT.findall(text))
    return found | {"": _Comments([*pending, *_loose(theirs, {*ours, *own, *pending})])}


def _loose(text: str, known: Collection[str]) -> list[str]:
    """What looks like a comment in a damaged file, or on the other side of a merge conflict."""
    found = ("".join(filter(str.isprintable, each)).rstrip() for each in _COMMENT.findall(text))
    return [comment for comment in dict.fromkeys(found) if comment not in known]


def _walk(container: Any, path: Key) -> Iterator[tuple[Key | None, str]]:
    """In the file's order: each key with the comment beside it, and each comment on its own."""
    from tomlkit.items import Array, Comment, Table

    for key, item in container.body:
        if isinstance(item, Comment):
            yield None, item.trivia.comment.rstrip()
        elif key is not None:
            if isinstance(item, Array):  # of revisions, so a # in it begins a comment
                inner = (line.partition("#")[2] for line in item.as_string().split("\n"))
                yield from ((None, f"#{words.rstrip()}") for words in inner if words)
            if not (isinstance(item, Table) and item.is_super_table()):
                yield (*path, key.key), item.trivia.comment.rstrip()
            if isinstance(item, Table):
                yield from _walk(item.value, (*path, key.key))
