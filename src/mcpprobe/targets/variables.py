"""Values that users type: `${VAR}` references and `--env` pairs."""

import os
import re
from collections.abc import Iterable

from mcpprobe.errors import UsageError
from mcpprobe.evidence.redaction.addresses import secrets_within

REFERENCE = re.compile(r"\$\{([A-Za-z_]\w*)\}")


class LiteralPair(str):
    """A `NAME=VALUE` in which `${VAR}` is no reference."""


def variable(name: str, wanted_by: str) -> str:
    value = os.environ.get(name, "")
    if not value.strip():
        state = "empty" if name in os.environ else "not set"
        raise UsageError(f"{wanted_by} needs the environment variable {name}, which is {state}.")
    return value


def expand(text: str, wanted_by: str) -> tuple[str, list[str]]:
    """`text` with its references filled in, and the values that they brought."""
    values = {name: variable(name, wanted_by) for name in REFERENCE.findall(text)}
    return REFERENCE.sub(lambda match: values[match[1]], text), list(values.values())


def parse_env(pairs: Iterable[str]) -> tuple[dict[str, str], list[str]]:
    """The variables to set, and every value among them that must stay private."""
    env, secrets = {}, []
    for pair in pairs:
        name, equals, template = pair.partition("=")
        if not equals or not re.fullmatch(r"[A-Za-z_][\w.-]*", name):
            raise UsageError("--env takes NAME=VALUE, as in --env 'API_KEY=${API_KEY}'.")
        is_verbatim = isinstance(pair, LiteralPair)
        env[name], brought = (template, []) if is_verbatim else expand(template, f"--env {name}")
        secrets += [part for value in (env[name], *brought) for part in secrets_within(value)]
    return env, secrets
