"""A target's command or URL as it may be shown and stored.

An argument is taken apart as far as its syntax is known: flags, pairs, URLs, connection strings,
JSON and shell scripts. A part is kept only when it is plainly harmless, so what cannot be taken
apart is redacted whole. Every function adds what it removed to `secrets`, for the redactor.
"""

import os
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import unquote

from mcpprobe.evidence.redaction.redactor import REDACTED, Redactor
from mcpprobe.evidence.redaction.secrets import (
    is_file_name,
    looks_like_a_token,
    names_a_secret,
    url_parts,
    url_secrets,
)

_HEADER_FLAGS = ("-H", "--header", "--headers")
_USER_FLAG = re.compile(r"-[uU]|--?([\w-]+-)?(user(name|info|pass)?|login|basic|account)")
# One letter says too little: -p is a port, a package or a password.
_TERSE_FLAGS = ("-p", "-P", "-a", "-k", "-t", "-w")
_PASSWORD_PROGRAM = re.compile(r"(.*/)?(sshpass|redis-cli|valkey-cli)")
_PORTS = re.compile(r"[\d.:]+(/\w+)?")
_NAME = re.compile(r"[\w.-]+(?<!\.py)(?<!\.js)")
_ACCOUNT = re.compile(r"admin\w*|root|user(name)?|guest|sa|[^@/]+@[^@/]+\.[a-z]+", re.IGNORECASE)

_URL = re.compile(r"[a-z][a-z0-9+.-]*://(?:[^\s/:@]*:(?!\d+\b)[^@]*@)?\S+", re.IGNORECASE)
_PAIR = re.compile(r"([\w.-]+)(=|:(?!//) ?)(.+)", re.DOTALL)
_QUOTED = re.compile(r"""(\\*["'])((?:(?!(?<!\\)\1).)+)\1""", re.DOTALL)
# user:password@place, or Oracle's user/password@place.
_LOGIN = re.compile(r"((?:jdbc:\w+:\w+:)?(?:[\w.@+-]*:|\w+/))(?![/@\\])(.+)@([^@\s]+)", re.DOTALL)
_VERSION = re.compile(
    r"latest|next|main|master|canary|beta|alpha|dev|stable|sha\d+:[0-9a-f]+|[0-9a-f]{7,40}"
    r"|[v^~]?\d+(\.[\dx]+){0,2}([-+][\w.]+|[a-z]+\d*)?"
)
_IMAGE_TAG = re.compile(r"latest|v?\d+(?:\.\d+)+")
# A field of a connection string that is not its first. Its value may have spaces, or be quoted.
_FIELD = re.compile(
    r"""(?P<before>[;,&] ?(?P<name>[A-Za-z][\w .-]*?) ?= ?)"""
    r"""(?P<value>\{(?:[^}]|\}\})*\}(?=;|$)|"[^"]*"(?=;|$)|'[^']*'(?=;|$)"""
    r"""|.+?(?=; ?[A-Za-z][\w .-]*=|;?$))""",
    re.DOTALL,
)
# A member of JSON, YAML or a Python dict, under any number of layers of quoting.
_MEMBER = re.compile(
    r"""(?P<before>(?<![\w.-])(?P<name>[\w.-]+)\\*["']?\s*(?:=>|:(?!//)|\s=|=\s)\s*"""
    r"""(?P<quote>\\*["'])?)(?P<value>(?(quote).+?(?=(?<!\\)(?P=quote))"""
    r"""|(?:\[[^\]]+\]|(?:Bearer |Basic )?[^\s{\["'\\][^\s]*?(?=[}\]]*,?(?:\s|$)|,\\*["']))))""",
    re.DOTALL,
)
# A name that something is assigned to, in any other syntax: XML, code, SQL or a .netrc line.
_LEFTOVER = re.compile(
    r"""(?<![\w./-])(?P<name>[\w.-]+)(?:\\*["']\]? ?[:=] ?|\\*["'], ?\\*["']value\\*["']:|>|=|"""
    r"""(?i:(?<=password) |(?<=identified) by ))(?!\W*(?:redacted|true|false|null)\b|\W*$|\$)"""
)
_WORD = re.compile(r"""(?:"(?:[^"\\]|\\.)*"|'[^']*'|\\.|[^\s;\\]|;(?=[^\s;]))+""")
_STRING = re.compile(r"""(\\*["'])(.*?)(?<!\\)\1""", re.DOTALL)
_VARIABLE = re.compile(r"\$\{[\w:-]+\}|\$[A-Z_][A-Z0-9_]*|\$\([\w -]+\)|%[A-Z_]+%|\$[@*\d]$")
_PATH = re.compile(r"(/|~|\.\.?[/\\]|[A-Za-z]:[/\\]|\\\\|\$\{?\w+\}?/).*|.*\.[a-z]{1,5}(:\w+)?")
_DIGEST = re.compile(r"(@sha\d+:|@|[:#]|:sha-|@v[\d.]+-[\d.]+-)[0-9a-f]{7,}$")
# These have no place inside a name, a path or a version range.
_PASSWORD_MARK = re.compile(r"\w[!#$%^&*?]+\w|\w[!#$%^&?]+$|^[!#$%&?]+\w")


def shown_arguments(arguments: Sequence[str], secrets: list[str]) -> list[str]:
    pairs = list(zip(["", *arguments], arguments, strict=False))
    signs_in = any(map(_PASSWORD_PROGRAM.fullmatch, arguments)) or any(
        _USER_FLAG.fullmatch(flag) and re.fullmatch(r"[A-Za-z][\w@-]*", user)
        for flag, user in pairs
    )
    shown: list[str] = []
    for place, (before, argument) in enumerate(pairs):
        is_password = signs_in and before in _TERSE_FLAGS[:3] and not _PORTS.fullmatch(argument)
        # A name and its value as two words: --headers Authorization X, or --set db.password X.
        is_value = pairs[place - 1][0] in _HEADER_FLAGS or (
            pairs[place - 1][0].startswith("--") and "." in before and names_a_secret(before)
        )
        if place and (
            is_password or (is_value and _NAME.fullmatch(before) and argument[:1] != "-")
        ):
            before = "--password"
        shown.append(_without_leftovers(_shown(argument, before, secrets), secrets))
    return shown


def holds_a_secret(address: str) -> bool:
    """Whether redaction would change an address that an earlier release stored."""
    if re.match(r"https?://", address):
        return Redactor(url_secrets(address)).url(address) != address
    with suppress(ValueError):
        words = shlex.split(address)
        return shown_arguments(words, []) != words
    return False


def secrets_within(value: str) -> list[str]:
    """A private value, and the parts of it that a server may echo alone."""
    secrets = [value, value.strip(), *re.findall(r"(?i)^(?:bearer|basic|token) +(\S+)$", value)]
    if not looks_like_a_token(value):
        _shown(value, "", secrets)
    return secrets


def secrets_of_variable(value: str) -> list[str]:
    """What a file keeps in a variable is private, unless it is a path."""
    # A Base64 secret can begin with a slash too.
    is_path = value.startswith(("/", "~")) and (os.path.lexists(value) or is_file_name(value))
    return [] if is_path else secrets_within(value)


def inherited_secrets() -> list[str]:
    """A server process inherits the environment, and may print it."""
    secrets: list[str] = []
    for name, value in os.environ.items():
        if names_a_secret(name):
            secrets += secrets_of_variable(value)
        elif _URL.fullmatch(value) and ";" not in value:
            secrets += _spellings(url_parts(value)["user"].partition(":")[2])
        elif login := _login_in(value):
            secrets += _spellings(login[2])
        elif any(map(names_a_secret, re.findall(r"""([\w.-]+)\\*["']? ?[=:]""", value[:4096]))):
            _shown(value, "", secrets)
    return secrets


def _shown(text: str, before: str, secrets: list[str]) -> str:
    """`before` is the word before it, which may be its flag."""
    pair = _PAIR.fullmatch(text)
    if before in _HEADER_FLAGS and pair:
        return pair[1] + pair[2] + _hidden(pair[3], secrets)
    if re.fullmatch(r"--?[\w.-]+", before) and names_a_secret(before) and text[:2] != "--":
        return _hidden(text, secrets)
    if re.fullmatch(r"-p(?!ort|ath|rofile|lugin|refix|roject|roxy|[\d:.]+$|[a-z-]+=)\S{5,}", text):
        return "-p" + _hidden(text[2:], secrets)
    if re.fullmatch(r"-u\w+:.+", text):
        return _user(text, secrets)
    if looks_like_a_token(text):
        return _hidden(text, secrets)
    if quoted := _QUOTED.fullmatch(text):
        return quoted[1] + _shown(quoted[2], before, secrets) + quoted[1]
    if pair and pair[2] == ":" and _IMAGE_TAG.fullmatch(pair[3]) and before[:2] != "-u":
        return text
    if _USER_FLAG.fullmatch(before) and not (
        _PATH.fullmatch(text.partition(":")[0]) or "://" in text
    ):
        text = _user(text, secrets)
    if pair and names_a_secret(pair[1]):
        # Where words follow, the value may be only the first of them.
        secrets += _spellings(re.split(r"[\s;]", pair[3])[0])
        secrets += _spellings(re.split(r"; ?[\w ]+=", pair[3])[0])
        _words(pair[3], secrets)
        return pair[1] + pair[2] + _hidden(pair[3], secrets)
    return _by_syntax(_without_named_values(text, secrets), before, secrets)


def _without_named_values(text: str, secrets: list[str]) -> str:
    def hidden(match: re.Match[str]) -> str:
        value = match["value"]
        is_setting = value in ("true", "false", "null", "True", "False", "None")
        if is_setting or _IMAGE_TAG.fullmatch(value):
            return match["before"] + value
        return match["before"] + _hidden(value, secrets)

    patterns = [_MEMBER] if re.search(r"""[{\n"']|: | =|= """, text) else []
    if re.match(r"[\w .-]+ ?=|\S+[;,]\S", text) and "?" not in text.partition(";")[0]:
        patterns.insert(0, _FIELD)
    for pattern in patterns:
        position = 0
        while match := pattern.search(text, position):
            position = match.start("value")
            if names_a_secret(match["name"].replace(" ", "_")):
                shown = text[: match.start()] + hidden(match)
                text, position = shown + text[match.end() :], len(shown)
    return text


def _without_leftovers(shown: str, secrets: list[str]) -> str:
    """Where a value's end cannot be told, the rest of the argument goes with it."""
    for match in _LEFTOVER.finditer(shown):
        if names_a_secret(match["name"]) or match["name"].lower() == "identified":
            secrets += re.findall(r"""[^\s"'`<>(){};,\\]+""", shown[match.end() :])[:3]
            return shown[: match.end()] + REDACTED
    return shown


def _by_syntax(text: str, before: str, secrets: list[str]) -> str:
    if _URL.fullmatch(text):
        for secret in url_secrets(text):
            _hidden(secret, secrets)
        return Redactor(secrets).url(text, home="~")
    if login := _login_in(text):
        return f"{login[1]}{_hidden(login[2], secrets)}@{_shown(login[3], '', secrets)}"
    if (pair := _PAIR.fullmatch(text)) and not re.fullmatch(r"[A-Za-z]:[/\\].*", text):
        name, separator, value = pair.groups()
        if pgpass := re.fullmatch(r"(\d+:[^:/]+:[^:/]+:)([^/].*)", value):
            return name + separator + pgpass[1] + _hidden(pgpass[2], secrets)
        if separator == ":" and _is_password_of(name, value):
            return name + separator + _hidden(value, secrets)
        if not looks_like_a_token(name):
            return name + separator + _shown(value, f"--{name.lstrip('-')}", secrets)
    if text[:1] in "{[" and _STRING.search(text):
        return _strings(text, secrets)
    if _WORD.findall(text) != [text]:
        return _words(text, secrets)
    if _STRING.search(text):
        return _strings(text, secrets)
    is_plain = _is_plain(text) and not (before in _TERSE_FLAGS and _mixes_letters_and_digits(text))
    return text if is_plain else _hidden(text, secrets)


def _words(text: str, secrets: list[str]) -> str:
    """A shell script, or a connection string with spaces."""
    before = ""

    def shown(match: re.Match[str]) -> str:
        nonlocal before
        quoted = _QUOTED.fullmatch(match[0])
        quote, bare = quoted.groups() if quoted else ("", match[0])
        word = quote + _shown(bare, before, secrets) + quote
        before = "--bearer" if match[0] == "Bearer" else bare
        return word

    return _WORD.sub(shown, text)


def _strings(text: str, secrets: list[str]) -> str:
    """Each quoted string in JSON or in code, and what lies between them."""
    pieces, before = _STRING.split(text), ""
    shown = []
    for between, quote, string in zip(pieces[::3], pieces[1::3], pieces[2::3], strict=False):
        shown += [_between(between, secrets), quote, _shown(string, before, secrets), quote]
        before = string
    return "".join(shown) + _between(pieces[-1], secrets)


def _between(text: str, secrets: list[str]) -> str:
    return re.sub(r"""[^\s"']{8,}""", lambda word: _shown(word[0], "", secrets), text)


def _login_in(text: str) -> re.Match[str] | None:
    """Not a package at a version, which is written the same way."""
    login = _LOGIN.fullmatch(text)
    if login is None or _VERSION.fullmatch(login[3]) or re.search(r"://|:$", login[2]):
        return None
    is_one_word = not re.search(r"\s", login[2]) or re.match(r"(tcp|unix)\(", login[3])
    is_path = login[1].endswith("/") and "/" in login[2]
    return login if is_one_word and not is_path else None


def _user(text: str, secrets: list[str]) -> str:
    """user:password, but not a container's user:group."""
    match = re.fullmatch(r"([^:%]*[:%])(.+)", text, re.DOTALL)
    if (
        match is None
        or match[1][:-1] == match[2]
        or re.fullmatch(rf"\d{{1,5}}|{_VARIABLE.pattern}", match[2])
    ):
        return text
    return match[1] + _hidden(match[2], secrets)


def _is_password_of(name: str, value: str) -> bool:
    """Else it is a port, a tag, a path or a module's attribute."""
    if re.fullmatch(r"\d{1,5}|.*[/\\].*|\S+\s.*", value, re.DOTALL) or _VERSION.fullmatch(value):
        return False
    return bool(_ACCOUNT.fullmatch(name)) or _mixes_letters_and_digits(value)


def _mixes_letters_and_digits(word: str) -> bool:
    return bool(re.fullmatch(r"(?=.*\d|.+[A-Z].*[A-Z])(?=.*[A-Za-z]{4})[A-Za-z0-9]{6,}", word))


def _is_plain(word: str) -> bool:
    """A word with no further syntax: a name, a path, a version, a glob or an operator."""
    bare = _DIGEST.sub("", _VARIABLE.sub("x", word.replace(REDACTED, "x")))
    bare = re.sub(r"(/[\w.-]+)#([\w.-]+)$", r"\1/\2", bare)  # a repository and its ref
    if (account := re.fullmatch(r"([^:]+@[^:]+):(.+)", bare)) and _is_password_of(
        *account.groups()
    ):
        return word.endswith(REDACTED)
    if re.search(r":[^/\\:]+@\w", bare) and not _VERSION.fullmatch(bare.rpartition("@")[2]):
        return False
    if _PATH.fullmatch(bare):  # a folder may have any name, but what follows the path may not
        path, _, rest = re.sub(r"^[A-Za-z]:", "", bare).partition(":")
        is_switch = names_a_secret(path.rpartition("/")[2]) and not _PATH.fullmatch(rest)
        return not rest or (not is_switch and _is_plain(rest))
    return not (
        _PASSWORD_MARK.search(bare) or any(map(looks_like_a_token, re.split(r"[^\w+-]", bare)))
    )


def _hidden(value: str, secrets: list[str]) -> str:
    if REDACTED not in value:
        secrets += _spellings(value)
        bare = value.strip("\\'\"")
        secrets += re.findall(r"(?i)^(?:bearer|basic|token) +(\S+)$", bare)
        parts = re.split(r"""[\s:;,=@&"'\\]+""", unquote(bare))
        secrets += filter(looks_like_a_token, parts)
        if _URL.fullmatch(bare):
            secrets += url_secrets(bare)
        elif len(parts) > 1:
            secrets += re.findall(r"""[=:]\\*["']?([^=:@;&"'\\]+)(?=[@;&"'\\]|$)""", unquote(bare))
    return REDACTED


def _spellings(value: str) -> list[str]:
    """As it was written, and as the server reads it once the quoting is undone."""
    bare = re.sub(r"^\{(.*)\}$", r"\1", value.strip("'\""), flags=re.DOTALL)
    once = re.sub(r"\\(.)", r"\1", bare)
    first = re.split(r"""[,;)`'"]""", bare.lstrip("`"))[0]  # where the value may have ended
    return [value, bare, first, unquote(bare), once, re.sub(r"\\(.)", r"\1", once)]
