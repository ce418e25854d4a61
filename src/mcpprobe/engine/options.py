"""What a run was asked to do."""

from dataclasses import dataclass, field
from pathlib import Path

from mcpprobe.errors import UsageError
from mcpprobe.spec.revisions import TRACKED
from mcpprobe.spec.terms import Transport
from mcpprobe.targets.entries import AUTH_OPTIONS
from mcpprobe.wire.limits import HOST_SLOTS


@dataclass(frozen=True)
class Options:
    named_revisions: tuple[str, ...] = ()
    transport: Transport | None = None  # None: find out
    only: tuple[str, ...] = ()
    skip: tuple[str, ...] = ()
    quick: bool = False
    calls: tuple[str, ...] = ()
    vary_arguments: bool = False
    answer: str | None = field(default=None, repr=False)
    headers: tuple[str, ...] = field(default=(), repr=False)
    bearer_env: str | None = None
    anonymous: bool = False
    client_id: str | None = None
    client_secret_env: str | None = None
    issuer: str | None = None
    scope: str | None = None
    client_cert: Path | None = None
    client_key: Path | None = None
    ca_cert: Path | None = None
    other_audience_env: str | None = None
    low_scope_env: str | None = None
    other_user_env: str | None = None
    env: tuple[str, ...] = field(default=(), repr=False)
    cwd: Path | None = None  # where a stdio server starts
    literal: bool = False  # the URL is a stranger's, so no ${VAR} in it is filled in
    off_loopback: bool = False  # nor may its host name lead to this machine
    name: str | None = None
    timeout: float = 10
    deadline: float = 300
    slow: float = 5
    start_timeout: float = 60
    keep_content: bool = False
    slots: int = HOST_SLOTS  # this run's share of them

    def __post_init__(self) -> None:
        for revision in self.named_revisions:
            check_revision(revision)
        for name, seconds in self.clocks.items():
            check_seconds(f"--{name}", seconds)
        for flag, given in (("--vary-arguments", self.vary_arguments), ("--answer", self.answer)):
            if given and not self.calls:
                raise UsageError(f"{flag} applies to tools named with --call, and none is.")
        if self.name is not None and not (self.name.strip() and self.name.isprintable()):
            raise UsageError("--name takes a name of printable characters.")

    @property
    def revisions(self) -> tuple[str, ...]:
        return tuple(r for r in TRACKED if r in (self.named_revisions or TRACKED))

    @property
    def auth_flags(self) -> dict[str, str]:
        """Those of OAuth and TLS that were given a value. None holds a secret."""
        values = {f"--{name.replace('_', '-')}": getattr(self, name) for name in AUTH_OPTIONS}
        return {flag: str(value) for flag, value in values.items() if value is not None}

    @property
    def clocks(self) -> dict[str, float]:
        return {
            "timeout": self.timeout,
            "deadline": self.deadline,
            "slow": self.slow,
            "start-timeout": self.start_timeout,
        }


def check_seconds(flag: str, seconds: float) -> None:
    if not 0 < seconds < 1e7:
        raise UsageError(f"{flag} takes a number of seconds above 0, not {seconds:g}.")


def check_revision(revision: str) -> None:
    if revision not in TRACKED:
        raise UsageError(
            f"{revision!r} is not a tracked revision. Choose from {', '.join(TRACKED)}."
        )
