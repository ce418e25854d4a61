"""The vocabulary shared by probes, records and reports."""

from collections.abc import Collection, Iterable
from enum import StrEnum

REVISION_PROBE = "revision.supported"
CALLS_PROBE = "tools.call-result"  # its facts say how each named call ended
CLIENT_REVISION_PROBE = "client.revision-supported"
# Each says whether one side speaks a revision, and that side's other probes depend on it.
OPENING_PROBES = (REVISION_PROBE, CLIENT_REVISION_PROBE)

OF_CLIENTS = "client."  # how the id of a rule for clients begins


class Level(StrEnum):
    MUST = "MUST"
    SHOULD = "SHOULD"
    MAY = "MAY"


class Impact(StrEnum):
    """What a finding does to clients, the gravest first."""

    BREAKS = "breaks"
    EXPOSES = "exposes"
    DEGRADES = "degrades"
    TOLERATED = "tolerated"
    UNMEASURED = "unmeasured"

    @classmethod
    def gravest(cls, impacts: Iterable["Impact"]) -> "Impact":
        return min(impacts, key=lambda impact: impact.rank, default=cls.UNMEASURED)

    @property
    def rank(self) -> int:
        return list(Impact).index(self)

    @property
    def is_grave(self) -> bool:
        return self in FAIL_ON["breaks"]


Failing = Collection[Level | Impact]

# The violations or the findings that fail a run, by the value of --fail-on.
FAIL_ON: dict[str, Failing] = {
    "must": (Level.MUST,),
    "should": (Level.MUST, Level.SHOULD),
    "breaks": (Impact.BREAKS, Impact.EXPOSES),
    "never": (),
}


class Scope(StrEnum):
    CORE = "core"
    EXTENSION = "extension"
    HOST = "host"
    INTEROP = "interop"


class Group(StrEnum):
    """Results that are never added together: the scopes, and apart from them those of clients."""

    CORE = "core"
    EXTENSION = "extension"
    HOST = "host"
    INTEROP = "interop"
    CLIENT = "client"

    @classmethod
    def of(cls, probe: str, scope: Scope) -> "Group":
        return cls.CLIENT if probe.startswith(OF_CLIENTS) else cls(scope)

    @property
    def heading(self) -> str:
        return self.capitalize() if self in (Group.CORE, Group.INTEROP) else f"{self.capitalize()}s"


class Transport(StrEnum):
    STDIO = "stdio"
    HTTP = "http"
    SSE = "sse"

    @property
    def label(self) -> str:
        return {"stdio": "stdio", "http": "Streamable HTTP", "sse": "HTTP+SSE"}[self.value]


class Status(StrEnum):
    SUPPORTED = "SUPPORTED"
    PARTIALLY_SUPPORTED = "PARTIALLY_SUPPORTED"
    NOT_SUPPORTED = "NOT_SUPPORTED"
    DEGRADED = "DEGRADED"
    AUTH_REQUIRED = "AUTH_REQUIRED"
    NOT_TESTED = "NOT_TESTED"
    UNKNOWN = "UNKNOWN"

    @property
    def passed(self) -> bool:
        return self in (Status.SUPPORTED, Status.DEGRADED)

    @property
    def present(self) -> bool:
        """The behaviour was seen, wholly or in part."""
        return self.passed or self is Status.PARTIALLY_SUPPORTED

    @property
    def is_verdict(self) -> bool:
        return self.present or self is Status.NOT_SUPPORTED
