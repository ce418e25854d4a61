"""The shapes of all that is stored or printed as JSON, and the source of the published schemas."""

from datetime import UTC, datetime
from typing import Annotated, Any, Final, Literal

from pydantic import BaseModel, ConfigDict, Field

from mcpprobe.spec.terms import Level, Scope, Status, Transport

FORMAT: Final = 1

RUN_ID_PATTERN = r"\d{8}-[0-9a-f]{10}"
RECORD_ID_PATTERN = RUN_ID_PATTERN + r"-[0-9a-f]{12}"

RunId = Annotated[str, Field(pattern=f"^{RUN_ID_PATTERN}$")]
RecordId = Annotated[str, Field(pattern=f"^{RECORD_ID_PATTERN}$")]
Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
Timestamp = Annotated[str, Field(pattern=r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z$")]
TargetKind = Literal["reference", "local", "remote"]
Header = tuple[str, str]


def timestamp(seconds: float | None = None) -> str:
    moment = datetime.now(UTC) if seconds is None else datetime.fromtimestamp(seconds, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


class Model(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class TargetInfo(Model):
    name: str
    kind: TargetKind
    transport: Transport
    auth: str


class ServerInfo(Model):
    """How the server named itself."""

    name: str | None
    version: str | None


class Observation(Model):
    """The result of one probe at one revision."""

    probe: str
    probe_version: int
    revision: str
    scope: Scope
    level: Level
    status: Status
    violation: Literal[Level.MUST, Level.SHOULD] | None
    reason: str | None
    observed_at: Timestamp
    strength: Literal["measured", "none"]
    expected: str
    observed: str | None
    facts: dict[str, Any]
    subjects: list[str]
    server: ServerInfo | None
    spec_url: str | None
    exchanges: list[int]


# The stored form, under its name in the JSON schemas. Python users get `api.Record` instead.
class Record(Observation):
    """An observation and its id, which is null when the run was not recorded."""

    id: RecordId | None

    def unrecorded(self) -> "Record":
        """Without what points into a run file that was not kept."""
        return self.model_copy(update={"id": None, "exchanges": []})


class Part(Model):
    """An HTTP body, an SSE event or a line. Exactly one of `text` and `base64` is present."""

    text: str | None = None
    base64: str | None = None
    event: str | None = None
    event_id: str | None = None
    retry: int | None = None
    cut: bool = Field(False, description="Only the beginning is kept.")
    redacted: bool = Field(False, description="Something was replaced by a mark.")
    result_from: tuple[int, int] | None = Field(
        None,
        description="The entry index and reply part that hold this message's result; "
        "here `null` stands in its place.",
    )


class Sent(Model):
    verb: str | None = None
    url: str | None = None
    headers: list[Header] = []
    body: Part | None = None


class Reply(Model):
    status: int | None = None
    redirects: list[tuple[int, str]] = []
    headers: list[Header] = []
    parts: list[Part] = []
    parts_omitted: int = 0


class ProcessInfo(Model):
    stderr_end: str
    stderr_bytes: int
    exit_code: int | None


class Checkout(Model):
    """The git checkout of the script that was started, or else of the working directory."""

    commit: str
    modified: bool = Field(description="It had uncommitted changes.")
    found_by: Literal["script", "working-directory"]


class RunEntry(Model):
    format: Literal[1]
    run: RunId
    started_at: Timestamp
    target: TargetInfo
    address: str
    options: dict[str, Any]
    mcpprobe: str
    python: str
    os: str
    label: str | None = Field(None, description="The user's name for the release.")
    git: Checkout | None = None
    ci_run: str | None = Field(None, description="The address of the CI run.")


class ExchangeEntry(Model):
    started_at: Timestamp
    connection: int
    request: Sent
    reply: Reply
    probe: str | None = None
    elapsed_ms: float | None = None
    retried: bool = False
    failure: str | None = None
    process: ProcessInfo | None = None


class SealEntry(Model):
    entries: int = Field(description="The number of lines in the file, this one included.")
    state: Literal["complete", "interrupted"]
    sealed_at: Timestamp


ENTRY_MODELS: dict[str, type[Model]] = {
    "run": RunEntry,
    "exchange": ExchangeEntry,
    "record": Observation,
    "seal": SealEntry,
}


class Row(Model):
    """One run at one revision."""

    run: RunId
    seal: Digest
    observed_at: Timestamp
    target: TargetInfo
    server: ServerInfo | None
    revision: str
    core: dict[str, Status]
    extension: dict[str, Status]
    host: dict[str, Status]
    # Left out when empty, so that a row from before there were such probes is rebuilt as it was.
    interop: dict[str, Status] = Field({}, exclude_if=lambda statuses: not statuses)

    def statuses(self, scope: Scope) -> dict[str, Status]:
        statuses: dict[str, Status] = getattr(self, scope.value)
        return statuses


class Matrix(Model):
    format: Literal[1]
    revisions: list[str]
    statuses: list[Status]
    rows: list[Row]


class Diagnosis(Model):
    """Why a target could not be probed."""

    cause: str
    next_step: str
    stderr_end: str | None = None


class RunOutput(Model):
    format: Literal[1]
    run: RunId | None
    path: str | None
    target: TargetInfo
    server: ServerInfo | None
    interrupted: bool
    trouble: Diagnosis | None
    records: list[Record]
