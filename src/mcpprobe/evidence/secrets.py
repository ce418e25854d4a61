"""Telling a secret by its name, its look or its place in a URL."""

import re
from urllib.parse import unquote, unquote_plus

ISSUED_SECRETS = ("access_token", "refresh_token", "id_token", "client_secret")  # in OAuth replies

_SECRET_NAME = re.compile(
    r"token(?!iz)|secret|passw|passphrase|credential|cookie|signature|bearer|authorization|apikey"
    r"|(?:^|[-_.])(?:key|auth|pass|pwd|pat|sig|dsn|jwt)(?:$|[-_.])|(?-i:[a-z]Key$)",
    re.IGNORECASE,
)
# A switch or a setting that is about a secret, and is none.
_ABOUT_A_SECRET = re.compile(
    r"^-*(?:no|disable|enable|skip|require|use|max|access-control|x-ratelimit)[-_]"
    r"|[-_.](?:file|path|dir|env|var|mode|type|method|limit|endpoint)$",
    re.IGNORECASE,
)
_ISSUED = re.compile(
    r"(?:[spr]k|hf|gh[opsur]|github_pat|glpat|xox[a-z])[-_](?=.*[A-Z0-9]|.*[a-z]{16})[\w+/=.-]{8,}"
    r"|(?:eyJ|AKIA|AIza)[\w+/=.-]{16,}"
    r"|(?i:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})"
)
_LONG_WORD = re.compile(r"[\w+=.~%-]{24,}")
_BASE64 = re.compile(r"(?:[A-Za-z0-9+/=]{4}){6,}")
_SYLLABLE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")

# A password that should have been escaped may hold / ? # or @. What tells it from a host with an
# @ further on is that no port follows the colon.
_URL = re.compile(
    r"(?P<scheme>(?:[A-Za-z][\w+.-]*:)?//)?"
    r"(?(scheme)(?:(?P<user>[^/?#]*|[^/?#:\[]*:(?!\d*[/?#]).*)@)?(?P<host>[^/?#]*))"
    r"(?P<path>[^?#]*)(?:\?(?P<query>[^#]*))?(?:#(?P<fragment>.*))?",
    re.DOTALL,
)


def names_a_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(name)) and not _ABOUT_A_SECRET.search(name)


def is_file_name(value: str) -> bool:
    return bool(re.search(r"\.[a-z]{1,5}$", value))


def looks_like_a_token(value: str) -> bool:
    if is_file_name(value):
        return False
    if _ISSUED.fullmatch(value):
        return True
    is_word = _LONG_WORD.fullmatch(value)
    if is_word and any(map(_scatters_digits, re.findall(r"[A-Za-z0-9]{12,}", value))):
        return True
    return bool(is_word or _BASE64.fullmatch(value)) and _scatters_cases(value)


def _scatters_digits(run: str) -> bool:
    """A name keeps its digits together."""
    switches = len(re.findall(r"\d(?=\D)|\D(?=\d)", run))
    return switches >= (1 if len(run) >= 32 else 3)


def _scatters_cases(value: str) -> bool:
    """Random text changes case or turns to digits about every second character."""
    syllables = _SYLLABLE.findall(value)
    mixed = value not in (value.lower(), value.upper())
    return mixed and sum(map(len, syllables)) < 2.8 * len(syllables)


def url_parts(url: str) -> dict[str, str]:
    """Any text can be split, so that even a URL that is not valid can be redacted."""
    match = _URL.fullmatch(url)
    assert match is not None
    return match.groupdict("")


def query_values(url: str) -> list[str]:
    """Each value of the URL's query, as written and decoded."""
    written = [pair.split("=", 1)[-1] for pair in url_parts(url)["query"].split("&")]
    decoded = [*map(unquote, written), *map(unquote_plus, written)]
    return [value for value in (*written, *decoded) if value]


def url_secrets(url: str) -> list[str]:
    parts = url_parts(url)
    tokens = filter(looks_like_a_token, parts["path"].split("/"))
    written = [parts["user"], *parts["user"].split(":", 1), *tokens]
    return [*written, *map(unquote, written), *query_values(url)]
