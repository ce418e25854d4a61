"""A sweep: the jobs that a listing gives, and the count of what came of them."""

import hashlib
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from mcpprobe.auth.credentials import credentials_for
from mcpprobe.errors import UsageError
from mcpprobe.evidence.redaction.redactor import without_any_secret
from mcpprobe.probes.catalogue import select
from mcpprobe.runner.jobs import Job, prepare
from mcpprobe.runner.result import Result
from mcpprobe.spec.terms import REVISION_PROBE, Level, Status
from mcpprobe.targets.calls import parse_call, parse_object
from mcpprobe.targets.entries import Skipped, TargetEntry, TargetList, applicable
from mcpprobe.targets.options import Options, Role, names_with_role
from mcpprobe.targets.target import parse_target
from mcpprobe.targets.variables import parse_env


@dataclass(frozen=True)
class Shard:
    index: int = 1
    count: int = 1

    @classmethod
    def parse(cls, text: str) -> "Shard":
        match = re.fullmatch(r"(\d{1,6})/(\d{1,6})", text.strip())
        if not match or not 1 <= int(match[1]) <= int(match[2]):
            raise UsageError("--shard takes I/N with I from 1 to N, as in --shard 2/8.")
        return cls(int(match[1]), int(match[2]))

    def holds(self, item: TargetEntry | Skipped) -> bool:
        """By the name or address as written, so neither the machine nor other entries matter."""
        key = item.label if isinstance(item, Skipped) else item.settings.get("name") or item.what
        digest = hashlib.sha256(str(key).encode(errors="replace")).digest()
        return int.from_bytes(digest[:8]) % self.count == self.index - 1


def jobs_of(
    listing: TargetList, flags: Mapping[str, Any], shard: Shard
) -> tuple[list[Job], list[Skipped]]:
    if listing.untrusted:
        flags = _for_untrusted(flags)
    _check(flags)
    jobs: dict[tuple[Any, ...], Job] = {}
    skipped = []
    for item in filter(shard.holds, listing.items):
        if isinstance(item, Skipped):
            skipped.append(item)
            continue
        try:
            job = prepare(item, applicable(flags, item))
        except UsageError as error:
            reason = without_any_secret(str(error))
            skipped.append(Skipped(item.label, reason, faulty=not listing.untrusted))
            continue
        first = jobs.setdefault((item.key, item.what, job.name), job)
        if first is not job:
            skipped.append(Skipped(item.label, f"it repeats {first.entry.label}"))
    return list(jobs.values()), skipped


def _for_untrusted(flags: Mapping[str, Any]) -> Mapping[str, Any]:
    if any(flags.get(name) for name in names_with_role(Role.CREDENTIAL, Role.CONSENT)):
        raise UsageError(
            "A registry listing names strangers' servers, which get no credentials and no --call. "
            "Put the servers that you mean in a list of their own."
        )
    return {"quick": "only" not in flags, **flags}


def _check(flags: Mapping[str, Any]) -> None:
    """A mistake in the flags is one error, not a reason to skip each target."""
    options = Options(**flags)
    select(options.only, options.skip, options.quick)
    for call in options.calls:
        parse_call(call)
    parse_object(options.answer or "{}", "--answer")
    parse_env(options.env)
    credentials_for(parse_target("http://localhost"), options.headers, options.bearer_env)


@dataclass
class Tally:
    """Its size does not depend on the number of targets."""

    planned: int
    skipped: int = 0
    probed: int = 0
    failed: int = 0
    spoken: Counter[tuple[str, Status]] = field(default_factory=Counter)  # by revision
    violations: Counter[tuple[Level, str]] = field(default_factory=Counter)  # targets, by probe

    def add(self, result: Result) -> None:
        if result.output.interrupted:
            return
        records = result.output.records
        self.probed += 1
        self.spoken.update((r.revision, r.status) for r in records if r.probe == REVISION_PROBE)
        self.violations.update({(r.violation, r.probe) for r in records if r.violation})

    @property
    def left(self) -> int:
        return self.planned - self.probed - self.failed
