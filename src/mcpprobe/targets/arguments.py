"""Finding the secrets in a command's arguments, and in the values of its variables."""

import os
import re
from collections.abc import Sequence

from mcpprobe.evidence.redaction import REDACTED, Redactor
from mcpprobe.evidence.secrets import (
    is_file_name,
    looks_like_a_token,
    names_a_secret,
    url_parts,
    url_secrets,
)

_URL = re.compile(r"[a-z][a-z0-9+.-]*://\S+")
_PAIR = re.compile(r"([\w.-]+)(=|:(?!//) ?)(.+)", re.DOTALL)
_JSON_PAIR = re.compile(r'("([\w.-]+)"\s*:\s*")((?:[^"\\]|\\.)+)')
_WORD = re.compile(r"""(?:"[^"]*"|'[^']*'|[^\s;])+""")
_HEADER_FLAGS = ("-H", "--header", "--headers")
_IMAGE_TAG = re.compile(r"latest|v?\d+(?:\.\d+)+")


def shown_arguments(arguments: Sequence[str], secrets: list[str]) -> list[str]:
    """The arguments as they may be shown. What was taken out is added to `secrets`."""
    pairs = zip(["", *arguments], arguments, strict=False)
    return [_shown(argument, before, secrets) for before, argument in pairs]


def secrets_within(value: str) -> list[str]:
    """A private value, and the parts of it that a server may echo alone."""
    secrets = [value, value.strip(), *re.findall(r"(?i)^(?:bearer|basic|token) +(\S+)$", value)]
    if not looks_like_a_token(value):
        _shown(value, "", secrets)
    return secrets


def secrets_of_variable(value: str) -> list[str]:
    """What a file keeps in a variable is private, unless it is a path."""
    return [] if _is_path(value) else secrets_within(value)


def inherited_secrets() -> list[str]:
    """A server process inherits the environment, and may print it."""
    secrets = []
    for name, value in os.environ.items():
        if names_a_secret(name):
            secrets += secrets_of_variable(value)
        elif _URL.fullmatch(value):
            secrets.append(url_parts(value)["user"].partition(":")[2])
    return secrets


def _shown(argument: str, before: str, secrets: list[str]) -> str:
    pair = _PAIR.fullmatch(argument)
    if before in _HEADER_FLAGS and pair:
        return pair[1] + pair[2] + _hidden(pair[3], secrets)
    after_secret_flag = re.fullmatch(r"--?[\w.-]+", before) and names_a_secret(before)
    if (after_secret_flag and not argument.startswith("--")) or looks_like_a_token(argument):
        return _hidden(argument, secrets)
    if _URL.fullmatch(argument):
        secrets += url_secrets(argument)
        return Redactor(secrets).url(argument, home="~")
    if pair and not (pair[2] == ":" and _IMAGE_TAG.fullmatch(pair[3])):
        name, separator, value = pair.groups()
        shown = name + separator + _shown(value, f"--{name.lstrip('-')}", secrets)
        if names_a_secret(name):  # where words follow, the value may be only the first of them
            secrets.append(re.split(r"[\s;]", value)[0].strip("'\""))
            _shown_words(value, secrets)
        return shown
    if _JSON_PAIR.search(argument):
        return _JSON_PAIR.sub(lambda m: m[1] + _shown(m[3], f"--{m[2]}", secrets), argument)
    return _shown_words(argument, secrets)


def _shown_words(text: str, secrets: list[str]) -> str:
    """A shell script or a connection string, word by word."""
    before = ""

    def shown(match: re.Match[str]) -> str:
        nonlocal before
        word = match[0]
        bare = word[1:-1] if len(word) > 2 and word[0] == word[-1] in "'\"" else word
        result = word if bare == text else word.replace(bare, _shown(bare, before, secrets))
        before = "--bearer" if word == "Bearer" else word
        return result

    return _WORD.sub(shown, text)


def _hidden(value: str, secrets: list[str]) -> str:
    secrets += [value, *secrets_within(value.strip("'\""))]
    return REDACTED


def _is_path(value: str) -> bool:
    """Such as PWD, a socket or a key's file. A Base64 secret can begin with a slash too."""
    return value.startswith(("/", "~")) and (os.path.lexists(value) or is_file_name(value))
