"""Telling a secret from a harmless word: by its name, its look, or its place in a URL."""

import base64
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import accumulate, pairwise
from string import ascii_lowercase
from urllib.parse import unquote, unquote_plus

ISSUED_SECRETS = ("access_token", "refresh_token", "id_token", "client_secret")  # in OAuth replies

_SECRET_NAME = re.compile(
    r"token(?!iz)|secret|passw|passphrase|passcode|credential|cookie|signature|bearer"
    r"|authorization|jsessionid|(?:api|access|account|private|master|license|app)key"
    r"|(?:db|pg|user|admin|root|ssh|key|store|require)(?:pass|pwd)$"
    r"|(?:^|[-_.])(?:key|api-keys|auth|pass|pwd|pw|psk|creds?|pat|sig|dsn|jwt)(?:$|[-_.])"
    r"|(?-i:[a-z](?:Key|Pass|Pwd|Auth)$)",
    re.IGNORECASE,
)
# A switch or a setting that is about a secret, and is none.
_ABOUT_A_SECRET = re.compile(
    r"^-*(?:no|disable|enable|skip|require|use|max|access-control|x-ratelimit)[-_]"
    r"|[-_.](?:file|path|dir|env|var|mode|type|method|limit|endpoint)$",
    re.IGNORECASE,
)
_VENDOR = r"(?:[spr]k|hf|gh[opsur]|github_pat|glpat|xox[a-z])[-_]"
_ISSUED = re.compile(
    rf"{_VENDOR}(?=.*[A-Z0-9]|.*[a-z]{{16}})[\w+/=.-]{{8,}}|(?:eyJ|AKIA|AIza)[\w+/=.-]{{16,}}"
)
_HEX = re.compile(
    r"[0-9a-f]{16}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|^(?=.*\d)(?=.*[a-f])[0-9a-f]{12,}$",
    re.IGNORECASE,
)
_BASE64 = re.compile(r"[A-Za-z0-9+/]{16,}={0,2}")
# For each letter, those that commonly follow it in the names of programs and packages.
_FOLLOWERS = dict(
    zip(
        ascii_lowercase,
        """abcdfgiklmnprstuvwxyz aeiloprsuy acdehikloprstuy abcdefgiklorsuy abcdefgijlmnopqrstuvwxy
        aefilortuy aceghilnorsu aeiortuy abcdefgklmnoprstuvxz aeosu adeiosu adeiklmopstuvy
        abcdeilmopsuy acdefgiklnopstuvxy abcdefgijklmnoprstuvwx acdeghilmoprstuxy lu
        abcdefgiklmnoprstuvy abcdefhiklmnopqstuvwy acdefhijlmoprstuwy abcdegilmnprstvx aeginoux
        aehinors eimpty abelmnopst aeiou""".split(),  # noqa: SIM905
        strict=True,
    )
)

# A password that should have been escaped may hold / ? # or @. What tells it from a host with an
# @ further on is that no port follows the colon.
_URL = re.compile(
    r"(?P<scheme>(?:[A-Za-z][\w+.-]*:)?//)?"
    r"(?(scheme)(?:(?P<user>[^/?#]*|[^/?#:\[]*:(?!\d*[/?#]).*)@)?(?P<host>[^/?#]*))"
    r"(?P<path>[^?#]*)(?:\?(?P<query>[^#]*))?(?:#(?P<fragment>.*))?",
    re.DOTALL,
)
# Each is looked for only in a text that holds its hint, since a message may have megabytes.
_IN_ANY_TEXT = (
    ("@", re.compile(r":\\?/\\?/[^\s/:@\"'<>\\]{0,200}:(?P<value>[^\s/\"'<>\\]{1,500})@")),
    ("=", re.compile(r"[?&;](?P<name>[\w.-]{1,40})=(?P<value>[^\s&;#\"'<>\\]+)")),
    ("", re.compile(rf"{_VENDOR}(?P<tail>[\w-]{{16,}})")),
)
_ASSIGNMENT = re.compile(r"""(?<![\w.-])([\w.-]+)["']?(?:=|: ) ?["']?(?:Bearer )?([^\s"',;]+)""")


@lru_cache(256)  # each exchange has the same few headers
def names_a_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(name)) and not _ABOUT_A_SECRET.search(name)


def is_file_name(value: str) -> bool:
    return bool(re.search(r"\.[a-z]{1,5}$", value))


def looks_like_a_token(value: str) -> bool:
    """Whether the whole value is one word that has a vendor's prefix or does not read as a name."""
    if is_file_name(value):
        return False
    if _ISSUED.fullmatch(value):
        return True
    if value.startswith("/") or "/" in value.rstrip("/"):  # Base64, or a path
        is_mixed = value not in (value.lower(), value.upper())
        return is_mixed and bool(_BASE64.fullmatch(value)) and sum(_oddities(value)) > 4
    is_word = re.fullmatch(r"[\w+.~%-]+={0,2}", value, re.ASCII)
    return bool(is_word) and not all(map(reads_as_a_name, value.split(".")))


def reads_as_a_name(word: str) -> bool:
    """Names are made of syllables and keep their digits together. Random text does neither."""
    if len(word) < 8:
        return True
    if _HEX.search(word) or _ISSUED.fullmatch(word):
        return False
    oddities = _oddities(word)
    worst_stretch = max(accumulate(oddities, lambda so_far, odd: max(so_far + odd, 0), initial=0))
    return worst_stretch < 16 and (len(word) < 16 or sum(oddities) <= 4)


def _oddities(word: str) -> list[int]:
    """For each pair of neighbours, how much more it suggests random text than a name."""

    def oddity(a: str, b: str) -> int:
        if not ((a + b).isalnum() and (a + b).isascii()):
            return -1
        if a.isdigit() or b.isdigit():
            return 4 * (a.isdigit() != b.isdigit())
        if a.islower() and b.isupper():
            return 3
        if b.lower() not in _FOLLOWERS[a.lower()]:
            return 4 + a.isupper()
        return -2 if a.islower() else -b.isupper()

    return [oddity(a, b) for a, b in pairwise(word)]


def credentials_in(text: str) -> Iterator[tuple[int, int]]:
    """Where any text has a URL's password, a secret parameter or a vendor's token."""
    for hint, pattern in _IN_ANY_TEXT:
        for match in pattern.finditer(text) if hint in text else ():
            found = match.groupdict()
            if "tail" in found:
                starts_a_word = not re.search(r"(?<!\\)[^\W_]$", text[: match.start()][-2:])
                if starts_a_word and not reads_as_a_name(found["tail"]):
                    yield match.span()
            elif found["value"][0] not in "[{$" and names_a_secret(found.get("name", "password")):
                yield match.span("value")


def secrets_in_log(text: str) -> list[str]:
    """What a process prints after a secret's name, unless that is an ordinary word."""
    pairs = _ASSIGNMENT.findall(text)
    return [value for name, value in pairs if names_a_secret(name) and not is_ordinary(value)]


def is_ordinary(value: str) -> bool:
    """A word, number or path that other text may well hold too, and so is not redacted."""
    return bool(re.fullmatch(r"[A-Za-z][a-z_-]*\.?|[A-Z_]+|[/~\[$].*|[\d.:]{1,9}", value)) and (
        not looks_like_a_token(value)
    )


def url_parts(url: str) -> dict[str, str]:
    """Any text can be split, so that even a URL that is not valid can be redacted."""
    match = _URL.fullmatch(url)
    assert match is not None
    return match.groupdict("")


def query_values(url: str) -> list[str]:
    """Each value of the URL's query, as written and decoded."""
    pairs = url_parts(url)["query"].split("&")
    written = [
        pair.partition("=")[2] if pair.partition("=")[2].strip("=") else pair for pair in pairs
    ]
    decoded = [*map(unquote, written), *map(unquote_plus, written)]
    return [value for value in (*written, *decoded) if value]


def path_tokens(url: str) -> list[str]:
    """The parts of the URL's path that do not read as names. A git commit is no secret."""
    path = re.sub(r"@[0-9a-f]{7,40}$", "", url_parts(url)["path"])
    words = (word for segment in path.split("/") for word in re.split(r"[:;,@]|=(?=[^=])", segment))
    stems = (re.sub(r"\.(json|sse|mcp)$", "", word) for word in words)
    named = re.findall(r"/(?:api[-_]?key|key|token|secret)s?/([^/]{8,})", path, re.IGNORECASE)
    return [*named, *(s for s in stems if any(map(looks_like_a_token, unquote(s).split())))]


def url_secrets(url: str) -> list[str]:
    user = url_parts(url)["user"]
    written = [
        user,
        *user.split(":", 1),
        *path_tokens(url),
        url_parts(url)["fragment"].partition("=")[2],
    ]
    return [*written, *map(unquote, written), *query_values(url)]


def echoes_of(value: str) -> list[str]:
    """A server may echo only the token after a scheme, a cookie's value, or a decoded password."""
    token = value.split(" ")[-1]
    found = [value, token, *re.findall(r'="?([^";\s]+)', value)]
    if value.lower().startswith("basic "):
        with suppress(ValueError):
            pair = base64.b64decode(token).decode()
            found += [pair, *pair.split(":", 1)]
    return found
