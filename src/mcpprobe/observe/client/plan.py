"""A client's run, checked from end to end before anything is started or written."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches

from mcpprobe.engine.ledger import Heading
from mcpprobe.engine.options import Options
from mcpprobe.errors import UsageError
from mcpprobe.evidence.models import Record
from mcpprobe.evidence.redaction import REDACTED, Redactor
from mcpprobe.observe.client.scenarios import PLAIN, SCENARIOS, Scenario
from mcpprobe.probes.catalogue import client_probes, select
from mcpprobe.probes.kit.registry import Probe
from mcpprobe.spec.revisions import PROTOCOL, REVISIONS
from mcpprobe.spec.terms import Transport
from mcpprobe.targets.settings import REFERENCE, parse_env
from mcpprobe.targets.target import Target, command_target

URL_MARK = "{url}"
_UNNAMED = "client"
_EXAMPLE = f"as in: mcpprobe client -- python client.py {URL_MARK}"


@dataclass(frozen=True)
class ClientPlan:
    target: Target | None  # None: wait for a client that someone else starts
    options: Options
    probes: list[Probe]
    named_scenarios: tuple[str, ...]
    env: dict[str, str] = field(repr=False)
    redactor: Redactor

    @property
    def name(self) -> str:
        name = self.options.name or (self.target.name if self.target else _UNNAMED)
        return self.redactor.text(name, home="~")

    @property
    def revisions(self) -> list[str]:
        return [revision for revision in self.options.revisions if revision in PROTOCOL]

    @property
    def heading(self) -> Heading:
        options = self.options
        address = self.redactor.text(self.target.address, home="~") if self.target else _UNNAMED
        stored = {
            "command": "client",
            "revisions": self.revisions,
            "only": options.only,
            "skip": options.skip,
            "scenarios": self.named_scenarios,
            "env": list(self.env),
            "timeout": options.timeout,
            "deadline": options.deadline,
            "start_timeout": options.start_timeout,
            "keep_content": options.keep_content,
        }
        return Heading(self.name, "local", "none", address, stored)

    def probes_at(self, revision: str) -> list[Probe]:
        return [
            p for p in self.probes if revision in p.revisions and Transport.HTTP in p.transports
        ]

    def scenarios_at(self, revision: str) -> list[Scenario]:
        """The plain one, and those that were named or else that the chosen rules need."""
        wanted = {PLAIN, *(self.named_scenarios or map(scenario_of, self.probes_at(revision)))}
        return [s for s in SCENARIOS.values() if s.name in wanted and revision in s.revisions]

    def repeat(self, record: Record) -> str:
        words = ["mcpprobe", "client", "--revision", record.revision, "--only", record.probe]
        shown, needed = record.facts.get("scenario"), scenario_of(client_probes()[record.probe])
        if shown and (shown not in (PLAIN, needed) or (shown == needed and not self.target)):
            words += ["--scenario", shown]
        if self.options.name:
            words += ["--name", self.name]
        for name, _, value in (pair.partition("=") for pair in self.options.env):
            words += [
                "--env",
                f"{name}={value if REFERENCE.sub('', value) in ('', URL_MARK) else REDACTED}",
            ]
        command = f" -- {self.target.address}" if self.target else ""
        return self.redactor.text(shlex.join(words) + command, home="~")


def scenario_of(probe: Probe) -> str | None:
    kind, _, name = probe.needs.partition(":")
    return name if kind == "scenario" else None


def plan_client(
    command: Sequence[str] | None, options: Options, scenarios: Sequence[str] = ()
) -> ClientPlan:
    """Of `options` it heeds the revisions, name, only, skip, env, cwd, clocks and keep_content."""
    env, secrets = parse_env(options.env)
    for revision in options.named_revisions:
        if note := REVISIONS[revision].note:
            raise UsageError(f"{note}, so no client can be tried at it.")
    for name in scenarios:
        _check_scenario(name, options.revisions)
    if options.cwd is not None and not options.cwd.is_dir():
        raise UsageError(f"The client cannot start in {options.cwd}, which is not a folder.")
    target = None
    if command is not None:
        if not command or not command[0]:
            raise UsageError(f"Give the client's command after --, {_EXAMPLE}")
        if not any(URL_MARK in word for word in (*command[1:], *env.values())):
            raise UsageError(f"Put {URL_MARK} where the client takes the server's URL, {_EXAMPLE}")
        target = command_target(command, env)
        secrets += target.secrets
    elif env:
        raise UsageError("--env sets variables for the client's command, and there is none.")
    elif len(set(scenarios)) > 1:
        raise UsageError("Without a command there is one server, so name one --scenario.")
    probes = select(options.only, options.skip, quick=False, among=client_probes())
    named = tuple(dict.fromkeys(scenarios))
    return ClientPlan(target, options, probes, named, env, Redactor(secrets))


def _check_scenario(name: str, revisions: Sequence[str]) -> None:
    if name not in SCENARIOS:
        close = get_close_matches(name, SCENARIOS, n=1)
        advice = f"Did you mean {close[0]!r}?" if close else f"Choose from {', '.join(SCENARIOS)}."
        raise UsageError(f"There is no scenario {name!r}. {advice}")
    if not set(revisions) & set(SCENARIOS[name].revisions):
        only = ", ".join(SCENARIOS[name].revisions)
        raise UsageError(f"The scenario {name} exists only at {only}. Change --revision.")
