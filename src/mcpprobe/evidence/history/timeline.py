"""Finding targets by what the user typed: `NAME[@TRANSPORT][@AUTH][@DATE][~N]`."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from difflib import get_close_matches
from fnmatch import fnmatchcase

from mcpprobe.errors import UsageError
from mcpprobe.evidence.history.series import Series, tapped_host
from mcpprobe.evidence.models import Row, TargetInfo
from mcpprobe.evidence.root import Root
from mcpprobe.evidence.store.archive import Archive
from mcpprobe.spec.terms import Transport

_Key = tuple[str, str, str]  # name, transport, authentication


@dataclass(frozen=True)
class _Choice:
    name: str
    words: frozenset[str] = frozenset()  # each is the transport or the authentication
    until: str | None = None
    back: int = 0

    def __str__(self) -> str:
        parts = filter(None, (self.name, *sorted(self.words), self.until))
        return "@".join(parts) + (f"~{self.back}" if self.back else "")


class Timeline:
    """`stored_name` gives the name under which `run` records an address."""

    def __init__(self, root: Root, stored_name: Callable[[str], str] = str) -> None:
        self.archive, self._stored_name = Archive(root), stored_name
        self._runs: dict[_Key, list[str]] = {}
        self._called: dict[str, str] = {}  # the name of a tapped host, and that of its server
        for row in self.archive.first_rows():
            self._runs.setdefault(_key(row.target), []).append(row.run)
            if host := tapped_host(row):
                self._runs.setdefault(_key(host), []).append(row.run)
                self._called[host.name] = row.target.name
        self.names = {name for name, _, _ in self._runs}
        self._words = {*Transport, "none", *(auth for _, _, auth in self._runs)}

    def find(self, typed: str) -> list[Series]:
        """Those of the name, then of the hosts tapped calling it. Raises UsageError for none."""
        choice = self._parsed(typed)
        return [self._series(*found) for found in self._chosen(choice, {choice.name}).items()]

    def choose(self, patterns: Sequence[str]) -> "Chosen":
        """All that match any pattern, in which `*` stands for anything. With none, all."""
        chosen = {} if patterns else dict(self._runs)
        choices = list(map(self._parsed, patterns))
        for choice in choices:
            glob = re.sub(r"[\[?]", r"[\g<0>]", choice.name)
            chosen |= self._chosen(choice, {n for n in self.names if fnmatchcase(n, glob)})
        in_order = sorted(chosen, key=lambda key: (_naturally(key[0]), key))
        return Chosen(
            list(map(str, choices)),
            len(chosen),
            (self._series(key, chosen[key]) for key in in_order),
        )

    def _parsed(self, typed: str) -> _Choice:
        """Suffixes are removed only until a known name is left, since a name may hold @ or ~."""
        choice = _Choice(typed)
        if typed not in self.names and (found := re.fullmatch(r"(.+)~([0-9]{0,9})", typed)):
            choice = _Choice(found[1], back=int(found[2] or 1))
        while choice.name not in self.names:
            name, _, word = choice.name.rpartition("@")
            if name and re.fullmatch(r"\d{4}-\d\d-\d\d", word):
                choice = replace(choice, name=name, until=_checked_date(word))
            elif name and word in self._words:
                choice = replace(choice, name=name, words=choice.words | {word})
            else:
                return replace(choice, name=self._stored_name(choice.name))
        return choice

    def _chosen(self, choice: _Choice, names: set[str]) -> dict[_Key, list[str]]:
        named = [k for k in self._runs if k[0] in names or self._called.get(k[0]) in names]
        named.sort(key=lambda key: (key[0] not in names, key))
        if not named:
            close = get_close_matches(choice.name, self.names, n=3, cutoff=0.3)
            advice = f"Did you mean {' or '.join(close)}?" if close else "See `mcpprobe matrix`."
            raise UsageError(f"No run has a target named {choice.name!r}. {advice}")
        keys = [key for key in named if choice.words <= set(key[1:])]
        if not keys:
            raise UsageError(f"There is no run of {choice}. {_among(named)}")
        if not (choice.until or choice.back):
            return {key: self._runs[key] for key in keys}
        kept = {}
        for key in keys:
            runs = self._series(key, self._runs[key]).runs
            runs = [rows for rows in runs if _began(rows)[:10] <= (choice.until or "9999")]
            if len(runs) > choice.back:
                kept[key] = [rows[0].run for rows in runs[: len(runs) - choice.back]]
        if not kept:
            which = f"{choice.back} before its latest" if choice.back else ""
            when = f"on or before {choice.until}" if choice.until else ""
            apart = f" Each of these is counted apart. {_among(keys)}" if len(keys) > 1 else ""
            raise UsageError(
                f"{choice.name} has no run {' '.join(filter(None, (which, when)))}. "
                f"`mcpprobe history` shows its runs.{apart if choice.back else ''}"
            )
        return kept

    def _series(self, key: _Key, run_ids: list[str]) -> Series:
        runs = sorted(map(self.archive.rows_of, run_ids), key=_began)
        return Series(self.archive, runs, of_host=key[0] in self._called)


@dataclass(frozen=True)
class Chosen:
    """Series that are read one at a time, since there may be thousands."""

    labels: list[str]  # what was asked for, without the credentials that a URL may have had
    count: int
    series: Iterator[Series]


def selector(target: TargetInfo) -> str:
    """What to type for this target alone."""
    return "@".join(_key(target))


def _key(target: TargetInfo) -> _Key:
    return target.name, target.transport.value, target.auth


def _among(keys: list[_Key]) -> str:
    return f"There are runs of {', '.join('@'.join(key) for key in keys[:8])}."


def _began(rows: list[Row]) -> str:
    return min(row.observed_at for row in rows)


def _checked_date(text: str) -> str:
    try:
        return date.fromisoformat(text).isoformat()
    except ValueError:
        raise UsageError(f"{text} is not a date. Write one as 2026-12-25.") from None


def _naturally(name: str) -> str:
    """So that server-2 comes before server-10."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(12), name.casefold())
