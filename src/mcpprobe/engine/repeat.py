"""The command that repeats one finding."""

import shlex

from mcpprobe.engine.plan import Plan
from mcpprobe.evidence.models import Record
from mcpprobe.evidence.redaction import REDACTED
from mcpprobe.probes.catalogue import server_probes
from mcpprobe.targets.settings import REFERENCE


def repeat_command(plan: Plan, record: Record) -> str:
    """Secrets appear as the `${VAR}` that they came from, or else as a mark to fill in."""
    options = plan.options
    words = ["mcpprobe", "run", "--revision", record.revision, "--only", record.probe]
    if cause := record.facts.get("provoked_by"):
        words += ["--only", cause]
    if options.transport:
        words += ["--transport", options.transport]
    if (
        server_probes()[record.probe].needs in ("call", "fixture", "auth", "token")
        or "tools/call" in record.facts.values()
    ):
        words += [word for call in options.calls for word in ("--call", call)]
        words += ["--vary-arguments"] * options.vary_arguments
        words += ["--answer", REDACTED] * (options.answer is not None)
    if options.name:
        words += ["--name", plan.name]
    if options.bearer_env:
        words += ["--bearer-env", options.bearer_env]
    words += ["--anonymous"] * options.anonymous
    words += [word for pair in options.auth_flags.items() for word in pair]
    for flag, pairs, separator in (("--header", options.headers, ":"), ("--env", options.env, "=")):
        for name, _, value in (pair.partition(separator) for pair in pairs):
            literal = REFERENCE.sub("", value).strip().lower()
            words += [
                flag,
                name + separator + (value if literal in ("", "bearer", "basic") else REDACTED),
            ]
    target = (
        f"-- {plan.target.address}" if plan.target.command else shlex.quote(plan.target.address)
    )
    return plan.redactor.text(f"{shlex.join(words)} {target}", home="~")
