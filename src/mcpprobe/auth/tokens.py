"""Bearer tokens that the user holds in environment variables."""

import base64
import json
import os
import re
import time
from collections.abc import Collection, Mapping

from mcpprobe.auth.spare import Spare
from mcpprobe.errors import UsageError
from mcpprobe.evidence.secrets import looks_like_a_token
from mcpprobe.targets.settings import variable
from mcpprobe.wire.values import dig, is_number


def secret_in(name: str, flag: str) -> str:
    """A secret given in place of its variable's name is not repeated in the error."""
    is_a_name = re.fullmatch(r"[A-Z_][A-Z0-9_]*", name)
    if name not in os.environ and (not is_a_name or looks_like_a_token(name)):
        raise UsageError(
            f"{flag} takes the name of an environment variable that is set, not a token."
        )
    return variable(name, flag).strip()


def token_in(name: str, flag: str) -> str:
    token = secret_in(name, flag).removeprefix("Bearer ")
    if re.search(r"[^\t\x20-\x7e]", token):
        raise UsageError(f"{flag} has a line break or a character that is not ASCII.")
    return token


def read_spares(variables: Mapping[Spare, str | None], own: Collection[str]) -> dict[Spare, str]:
    """A token that is not what the user says would bring a false verdict, so the plain cases stop
    the run."""
    spares: dict[Spare, str] = {}
    for spare, name in variables.items():
        if name is not None:
            token = token_in(name, spare.flag)
            if token in (*own, *spares.values()):
                raise UsageError(f"{spare.flag} needs a token of its own, and {name} repeats one.")
            if has_expired(token):
                raise UsageError(
                    f"The token in {name} has expired, and {spare.flag} needs it valid."
                )
            spares[spare] = token
    return spares


def has_expired(token: str) -> bool:
    """Only a JWT can show that."""
    try:
        _, claims, _ = token.split(".")
        expiry = dig(json.loads(base64.urlsafe_b64decode(claims + "==")), "exp")
    except (ValueError, RecursionError):
        return False
    return is_number(expiry) and bool(expiry <= time.time())
