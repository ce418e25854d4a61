"""A tap, checked from end to end before anything is started or written."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from mcpprobe.engine.options import Options
from mcpprobe.engine.plan import check_fixture
from mcpprobe.errors import UsageError
from mcpprobe.evidence.models import Record
from mcpprobe.probes.hosts import KNOWN_HOSTS, is_host_name
from mcpprobe.targets.settings import parse_env
from mcpprobe.targets.target import Target, command_target, parse_target

# What the keeper is told once the relay is up. Without it, no run is kept.
UNDER_WAY = "under way"
DONE = "done"

_USUAL_PATH = "/mcp"


@dataclass(frozen=True)
class TapPlan:
    host: str
    target: Target
    options: Options
    env: dict[str, str] = field(repr=False)
    secrets: tuple[str, ...] = field(repr=False)

    @property
    def server_path(self) -> str:
        return (urlsplit(self.target.url).path or "/") if self.target.url else _USUAL_PATH

    @property
    def local_path(self) -> str:
        """The server's own, so that relative addresses still lead there, unless it is a secret."""
        shown = self.target.address.partition("?")[0].partition("#")[0]
        return self.server_path if shown.endswith(self.server_path.rstrip("/")) else _USUAL_PATH


def plan_tap(host: str, what: str | Sequence[str], options: Options) -> TapPlan:
    """`what` is a URL or a fixture's name, or a command as a list of words."""
    if not is_host_name(host):
        raise UsageError(
            "--host takes a short name of lower-case letters, digits and hyphens, "
            f"such as {', '.join(KNOWN_HOSTS)}."
        )
    if not what or not what[0]:
        raise UsageError("Name the server: a URL, or a stdio server's command after --.")
    env, secrets = parse_env(options.env)
    target = parse_target(what) if isinstance(what, str) else command_target(what, env)
    if target.fixture is not None:
        check_fixture(target.fixture)
    if target.user_info:
        raise UsageError(
            "The tap adds nothing to the traffic, so its URL takes no user or password. "
            "Give the credentials to the host."
        )
    if env and not target.command:
        raise UsageError("--env sets variables for a stdio server, and a URL was given.")
    return TapPlan(host, target, options, env, (*target.secrets, *secrets))


def show_command(record: Record) -> str:
    """What a host did cannot be done again on demand, but it can be looked at."""
    return f"mcpprobe show {record.id}" if record.id else ""
