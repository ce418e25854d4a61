"""A baseline as a TOML file. When it is rewritten, the user's comments stay with their keys."""

import json
import re
import tomllib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

from mcpprobe.errors import UsageError
from mcpprobe.evidence.baseline.contract import JSON_MEMBERS, SECTIONS, TEXT_MEMBERS, Contract
from mcpprobe.evidence.baseline.verdicts import Baseline, Verdict
from mcpprobe.evidence.models import FORMAT
from mcpprobe.evidence.redaction.redactor import storable
from mcpprobe.evidence.store.runs import check_format
from mcpprobe.files import write_atomically
from mcpprobe.spec.terms import OPENING_PROBES, Level, Status
from mcpprobe.wire.values import Object, is_strings

Key = tuple[str, ...]

_CONFLICT = re.compile(
    r"^<{7}[^\n]*\n(.*?)(?:^\|{7}.*?)?^={7}[^\n]*\n(.*?)^>{7}[^\n]*\n?", re.MULTILINE | re.DOTALL
)
_COMMENT = re.compile(r"""(?:^|["'\]\d][ \t])[ \t]*(#[^\n]*)""", re.MULTILINE)

_VERDICT = re.compile(r"\s*([A-Z_]+)(?:, violates (MUST|SHOULD))?\s*")
_REVISION = re.compile(r"\d{4}-\d\d-\d\d")
_OUTCOME = re.compile(r"[a-z-]+(?:, [a-z-]+)*")
_REWRITE = "Correct it, or rewrite the file with `mcpprobe check --update`."
_WIDTH = 100

_HEADING = "# Known verdicts. `mcpprobe check --update` rewrites this file."
_OF_CONTRACT = "# The revisions at which each part of the contract was read."
_OF_PROBES = "# Made with the probes of mcpprobe 0.1.0, each at version 1, and with these."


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


@dataclass(frozen=True)
class BaselineFile:
    verdicts: Baseline = field(default_factory=dict)
    contract: Contract = field(default_factory=dict)
    # The version of each probe that it was made with. A tracked revision counts as one.
    probes: Mapping[str, int] = field(default_factory=dict)
    text: str = field(default="", compare=False)  # as it was read, with the user's comments


@cache
def _first_probes() -> dict[str, int]:
    """The probes and revisions of the first release, whose baselines name none."""
    return dict.fromkeys((files(__package__) / "first_probes.txt").read_text("utf-8").split(), 1)


def parse_baseline(text: str, path: Path) -> BaselineFile:
    try:
        document = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        what = "has a merge conflict" if "<<<<<<<" in text else f"is not valid TOML: {error}"
        raise UsageError(f"{path} {what}. {_REWRITE}") from None
    check_format(path, document)
    if document.pop("format", None) != FORMAT:
        raise UsageError(f"{path} is not a baseline: it lacks format = {FORMAT}. {_REWRITE}")
    try:
        probes = _first_probes() | dict(_probes(_table(document.pop("probes", {}), "probes")))
        contract = _contract(document)
        return BaselineFile(dict(_verdicts(document)), contract, probes, text)
    except ValueError as error:
        raise UsageError(f"{path}: {error}. {_REWRITE}") from None


def is_another_file(text: str) -> bool:
    """Whether this is sound TOML of some other kind, and so not a damaged baseline."""
    try:
        keys = tomllib.loads(text).keys()
    except (tomllib.TOMLDecodeError, RecursionError):
        return False
    return bool(keys) and "format" not in keys and not any(map(_REVISION.fullmatch, keys))


def _verdicts(document: Object) -> Iterator[tuple[tuple[str, str], Verdict]]:
    for revision, table in document.items():
        if not isinstance(table, dict) or not _REVISION.fullmatch(revision):
            raise ValueError(f"{revision!r} is not a revision's table")
        for probe, value in _flattened(table):
            match = _VERDICT.fullmatch(str(value))
            status = Status.__members__.get(match[1]) if match else None
            if not (match and status and status.is_verdict):
                raise ValueError(f"{probe} at {revision} has no verdict")
            status = Status.SUPPORTED if status.passed else status
            yield (revision, probe), Verdict(status, Level(match[2]) if match[2] else None)


def _probes(table: Object) -> Iterator[tuple[str, int]]:
    for probe, version in _flattened(table):
        if type(version) is not int:
            raise ValueError(f"{probe} in [probes] has no version")
        yield probe, version


def _contract(document: Object) -> Contract:
    """It takes its tables out of the document."""
    contract: Contract = {}
    for section, given in _table(document.pop("contract", {}), "contract").items():
        if section not in SECTIONS:
            raise ValueError(f"[contract] has the unknown key {section!r}")
        read = _revisions(given, f"{section} in [contract]")
        lists = contract[section] = {revision: {} for revision in read}
        for name, table in _table(document.pop(section, {}), section).items():
            where = f"{section}.{name}"
            earlier = [key for key in _table(table, where) if _REVISION.fullmatch(key)]
            for variant in (*(_table(table.pop(key), where) for key in earlier), table):
                revisions = _revisions(variant.pop("revisions", read), f"revisions in [{where}]")
                for revision in set(revisions) & set(read):
                    lists[revision].setdefault(name, _entry(section, variant, where))
    if stray := document.keys() & set(SECTIONS):
        raise ValueError(f"[contract] does not say at which revisions the {min(stray)} were read")
    return contract


def _entry(section: str, table: Object, where: str) -> Object:
    if section in ("calls", "explored") and not _OUTCOME.fullmatch(str(table.get("outcome"))):
        raise ValueError(f'[{where}] has no outcome such as "ok" or "tool-error"')
    entry = {}
    for member, text in table.items():
        if member not in (*TEXT_MEMBERS, *JSON_MEMBERS):
            raise ValueError(f"[{where}] has the unknown key {member!r}")
        try:
            entry[member] = json.loads(text) if member in JSON_MEMBERS else str.__str__(text)
        except (TypeError, ValueError, RecursionError):
            kind = "JSON in quotes" if member in JSON_MEMBERS else "text"
            raise ValueError(f"{member} in [{where}] is not {kind}") from None
    return entry


def _table(value: Any, name: str) -> Object:
    if not isinstance(value, dict):
        raise ValueError(f"{name} is not a table")
    return value


def _revisions(value: Any, where: str) -> list[str]:
    if not (value and is_strings(value) and all(map(_REVISION.fullmatch, value))):
        raise ValueError(f"{where} is not a list of revisions in quotes")
    return value


def _flattened(table: Object, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """TOML reads an id without its quotes as nested tables."""
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def write_baseline(path: Path, baseline: BaselineFile) -> None:
    """The comments in its `text` stay with their keys."""
    lines = [
        TomlLine(("format",), f"format = {FORMAT}", _HEADING),
        *_contract_lines(baseline.contract),
        *_verdict_lines(baseline.verdicts),
    ]
    later = sorted(baseline.probes.items() - _first_probes().items())
    lines += [TomlLine(("probes",), "[probes]", _OF_PROBES)] * bool(later)
    lines += [TomlLine(("probes", id_), f"{toml_text(id_)} = {version}") for id_, version in later]
    path.parent.mkdir(parents=True, exist_ok=True)
    text = with_comments(lines, baseline.text, ours=(_HEADING, _OF_CONTRACT, _OF_PROBES))
    write_atomically(path, [text.encode()])


def _verdict_lines(verdicts: Baseline) -> Iterator[TomlLine]:
    last = None
    for revision, probe in sorted(verdicts, key=lambda k: (k[0], k[1] not in OPENING_PROBES, k[1])):
        if revision != last:
            yield TomlLine((last := revision,), f"[{revision}]")
        yield TomlLine((revision, probe), f'{toml_text(probe)} = "{verdicts[revision, probe]}"')


def _contract_lines(contract: Contract) -> Iterator[TomlLine]:
    sections = [section for section in SECTIONS if section in contract]
    yield from [TomlLine(("contract",), "[contract]", _OF_CONTRACT)] * bool(sections)
    for section in sections:
        yield TomlLine(
            ("contract", section), f"{section} = {json.dumps(sorted(contract[section]))}"
        )
    for section in sections:
        lists = contract[section]
        for name in sorted({name for entries in lists.values() for name in entries}):
            # An entry that differs between revisions has a further table for each earlier form.
            variants: dict[str, list[str]] = {}
            for revision in sorted((r for r in lists if name in lists[r]), reverse=True):
                form = json.dumps(lists[revision][name], sort_keys=True)
                variants.setdefault(form, []).insert(0, revision)
            for number, revisions in enumerate(variants.values()):
                key = (section, name, revisions[-1]) if number else (section, name)
                yield TomlLine(key, f"[{'.'.join(map(toml_key, key))}]")
                if len(revisions) < len(lists):
                    yield TomlLine((*key, "revisions"), f"revisions = {json.dumps(revisions)}")
                yield from _member_lines(key, lists[revisions[-1]][name])


def _member_lines(key: Key, entry: Object) -> Iterator[TomlLine]:
    for member in (member for member in TEXT_MEMBERS if member in entry):
        lines = [toml_text(line)[1:-1] for line in entry[member].split("\n")]
        text = '"""\n' + "\n".join(lines) + '"""' if len(lines) > 1 else f'"{lines[0]}"'
        yield TomlLine((*key, member), f"{member} = {text}")
    # TOML has no null, so these stay JSON, in strings that need no escapes.
    for member in (member for member in JSON_MEMBERS if member in entry):
        text = _json(entry[member], "", len(member) + 5).replace("'''", "\\u0027" * 3)
        text = f"'''\n{text}'''" if "\n" in text or "'" in text else f"'{text}'"
        yield TomlLine((*key, member), f"{member} = {text}")


def _json(value: Any, indent: str, used: int) -> str:
    """With sorted keys, and on one line where that fits."""
    line = _escaped(value)
    if used + len(line) <= _WIDTH or not (value and isinstance(value, dict | list)):
        return line
    inner = indent + "  "
    if isinstance(value, dict):
        members = [(f"{inner}{_escaped(key)}: ", value[key]) for key in sorted(value)]
    else:
        members = [(inner, item) for item in value]
    body = ",\n".join(start + _json(item, inner, len(start) + 1) for start, item in members)
    return f"{line[0]}\n{body}\n{indent}{line[-1]}"


def _escaped(value: Any) -> str:
    """Characters that do not show, and so could hide from a reviewer, are spelled out."""
    text = json.dumps(value, ensure_ascii=False, sort_keys=True)
    return "".join(c if c.isprintable() else json.dumps(c)[1:-1] for c in text).replace(
        "\x7f", "\\u007f"
    )


def toml_text(text: str) -> str:
    """TOML has no escape for half of a surrogate pair, so one is spelled out first."""

    def escape(c: str) -> str:
        return f"\\u{ord(c):04x}" if ord(c) <= 0xFFFF else f"\\U{ord(c):08x}"

    quoted = json.dumps(storable(text), ensure_ascii=False)
    return "".join(c if c.isprintable() else escape(c) for c in quoted)


def toml_key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else toml_text(name)
