"""What identifies the user to a target, from the options. Nothing is sent."""

import base64
import json
import os
import re
import time
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from mcpprobe.auth.grant import Client, Grant
from mcpprobe.auth.store import Store
from mcpprobe.auth.urls import origin_of
from mcpprobe.errors import UsageError
from mcpprobe.evidence.redaction.secrets import echoes_of, looks_like_a_token, names_a_secret
from mcpprobe.targets.option_values import RESERVED_HEADER
from mcpprobe.targets.options import PATH, TEXT, ExtraToken, Options, Role, with_role
from mcpprobe.targets.target import Target, is_loopback
from mcpprobe.targets.variables import expand, variable
from mcpprobe.wire.challenge import authorization_in
from mcpprobe.wire.values import dig, is_number

_HEADER = re.compile(r"\s*([!#$%&'*+.^_`|~0-9A-Za-z-]+)\s*:(.*)", re.DOTALL)
_BARE_VARIABLE = re.compile(r"\s*(?:\w+ +)?\$(\w+)\s*")


@dataclass(frozen=True)
class Tls:
    ca_cert: Path | None = None  # accepted beside the usual ones
    client_cert: Path | None = None
    client_key: Path | None = None


@dataclass(frozen=True)
class Credentials:
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    echoes: tuple[str, ...] = field(default=(), repr=False)  # their values, whole and in parts
    in_query: bool = False  # the URL has a parameter with a secret's name
    tls: Tls = field(default_factory=Tls)
    # At most one of these three, each of which brings an access token once the run begins.
    client: Client | None = None
    login: Grant | None = None
    minted: bool = False  # by the fixture itself
    extra_tokens: dict[ExtraToken, str] = field(default_factory=dict, repr=False)

    @property
    def authorization(self) -> str:
        return authorization_in(self.headers)

    @property
    def has_authorization(self) -> bool:
        return bool(self.authorization or self.client or self.login or self.minted)

    @property
    def method(self) -> str:
        """What a record says of how the run authenticated."""
        scheme = self.authorization.partition(" ")[0].lower()
        ways = {
            "client-credentials": self.client,
            "login": self.login,
            "bearer": self.minted or scheme == "bearer",
            "basic": scheme == "basic",
            "header": self.headers,
            "query": self.in_query,
        }
        used = [way for way, applies in ways.items() if applies][:1]
        return "+".join(used + ["certificate"] * bool(self.tls.client_cert)) or "none"

    @property
    def secrets(self) -> list[str]:
        own = [self.client.secret] if self.client and self.client.secret else []
        return [
            *self.echoes,
            *self.extra_tokens.values(),
            *own,
            *(self.login.secrets if self.login else ()),
        ]

    @property
    def keys(self) -> list[str]:
        """The header values that are credentials beyond doubt, unlike a tenant's name."""
        return [v.split(" ")[-1] for name, v in self.headers.items() if names_a_secret(name)]

    @property
    def can_withhold(self) -> bool:
        """Whether `withheld` leaves nothing that could still identify the user."""
        kept = withheld(self.headers) if self.authorization else self.headers
        still_sent = self.has_authorization and any(map(names_a_secret, kept))
        return not (still_sent or self.in_query or self.tls.client_cert)

    @property
    def described(self) -> dict[str, Any]:
        """For a run file, and so without any value."""
        return {
            "further_tokens": list(self.extra_tokens),
            "private_ca": self.tls.ca_cert is not None,
        }


def withheld(headers: Mapping[str, str]) -> dict[str, str]:
    """The headers of a request without credentials. Beside a token, others may route it."""
    others = {name: value for name, value in headers.items() if name.lower() != "authorization"}
    return others if len(others) < len(headers) else {}


def credentials_for(target: Target, headers: Iterable[str], bearer_env: str | None) -> Credentials:
    fields: dict[str, str] = {}
    secrets: list[str] = []

    def add(name: str, value: str, source: str) -> None:
        if name.lower() in map(str.lower, fields):
            raise UsageError(f"{source} sets the {name} header a second time. Give it once.")
        if re.search(r"[^\t\x20-\x7e]", value):
            raise UsageError(f"{source} has a line break or a character that is not ASCII.")
        fields[name] = value
        secrets.extend(echoes_of(value))

    for header in headers:
        match = _HEADER.fullmatch(header)
        if not match:
            raise UsageError("--header takes 'Name: value', as in --header 'X-Api-Key: ${KEY}'.")
        if RESERVED_HEADER.fullmatch(match[1]):
            raise UsageError(f"mcpprobe sets the {match[1]} header itself. Remove that --header.")
        if (bare := _BARE_VARIABLE.fullmatch(match[2])) and bare[1] in os.environ:
            raise UsageError(
                f"--header {match[1]} would send the name of a variable. "
                f"For its value, write it with braces: ${{{bare[1]}}}."
            )
        value, brought = expand(match[2], f"--header {match[1]}")
        secrets += [part.strip() for part in brought]
        add(match[1], value.strip(), f"--header {match[1]}")
    if bearer_env is not None:
        add("Authorization", f"Bearer {token_in(bearer_env, '--bearer-env')}", "--bearer-env")
    if target.user_info:
        pair = target.user_info if ":" in target.user_info else f"{target.user_info}:"
        add("Authorization", f"Basic {base64.b64encode(pair.encode()).decode()}", "The URL")
    query = parse_qsl(urlsplit(target.url or "").query)
    return Credentials(fields, tuple(secrets), any(names_a_secret(name) for name, _ in query))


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


def read_extra_tokens(
    variables: Mapping[ExtraToken, str | None], own: Collection[str]
) -> dict[ExtraToken, str]:
    """A token that is not what the user says would bring a false verdict, so the plain cases stop
    the run."""
    extra_tokens: dict[ExtraToken, str] = {}
    for extra_token, name in variables.items():
        if name is not None:
            token = token_in(name, extra_token.flag)
            if token in (*own, *extra_tokens.values()):
                raise UsageError(
                    f"{extra_token.flag} needs a token of its own, and {name} repeats one."
                )
            if extra_token is ExtraToken.EXPIRED:
                if (expiry := expiry_of(token)) is not None and expiry > time.time():
                    raise UsageError(f"The token in {name} has not expired yet.")
            elif has_expired(token):
                raise UsageError(
                    f"The token in {name} has expired, and {extra_token.flag} needs it valid."
                )
            extra_tokens[extra_token] = token
    return extra_tokens


def has_expired(token: str) -> bool:
    return (expiry := expiry_of(token)) is not None and expiry <= time.time()


def expiry_of(token: str) -> float | None:
    """Only a JWT shows it."""
    try:
        _, claims, _ = token.split(".")
        expiry = dig(json.loads(base64.urlsafe_b64decode(claims + "==")), "exp")
    except (ValueError, RecursionError):
        return None
    return expiry if is_number(expiry) else None


def identify(target: Target, options: Options, on_stdio: bool, is_protected: bool) -> Credentials:
    """`is_protected`: the target is a fixture that mints its own tokens."""
    if on_stdio:
        if options.headers or options.bearer_env:
            raise UsageError("stdio has no headers. Pass credentials to the process with --env.")
        on_http = (o for o in with_role(Role.CREDENTIAL, Role.HTTP) if o.kind in (TEXT, PATH))
        if flag := next((o.flag for o in on_http if o.name in options.given), None):
            raise UsageError(f"{flag} applies to HTTP. Give a stdio server credentials with --env.")
        return Credentials()
    given = credentials_for(target, options.headers, options.bearer_env)
    check_issuer(options.issuer)
    client = _client(options)
    if client and given.authorization:
        raise UsageError("--client-id gets a token, and an Authorization header is given as well.")
    takes_any = not (client or given.authorization or options.anonymous)
    login = Store(target.url).grant(options.issuer) if takes_any and target.url else None
    if options.issuer and not (client or login):
        raise UsageError(
            "--issuer goes with --client-id, or chooses a stored login, and none is from there."
        )
    variables = {extra_token: getattr(options, f"{extra_token}_env") for extra_token in ExtraToken}
    extra_tokens = read_extra_tokens(variables, [*given.echoes, *(login.secrets if login else ())])
    credentials = replace(
        given,
        tls=_tls(target, options),
        client=client,
        login=login,
        minted=takes_any and is_protected,
        extra_tokens=extra_tokens,
    )
    if extra_tokens and credentials.method == "none":
        raise UsageError(
            f"{next(iter(extra_tokens)).flag} is tried beside credentials that work. "
            "Give those too, or run `mcpprobe login` first."
        )
    return credentials


def check_issuer(issuer: str | None) -> None:
    if issuer is None:
        return
    parts = urlsplit(issuer) if origin_of(issuer) else None
    if not parts or parts.query or parts.fragment or "@" in parts.netloc:
        raise UsageError("--issuer takes a URL with no user, query or fragment.")
    if parts.scheme != "https" and not is_loopback(parts.hostname or ""):
        raise UsageError("--issuer takes an https URL, or an http one on loopback.")


def _tls(target: Target, options: Options) -> Tls:
    if options.client_key and not options.client_cert:
        raise UsageError("--client-key goes with --client-cert.")
    if options.client_cert and urlsplit(target.url or "").scheme != "https":
        raise UsageError("--client-cert needs an https URL.")
    return Tls(options.ca_cert, options.client_cert, options.client_key)


def _client(options: Options) -> Client | None:
    if options.client_id is None:
        for flag, value in (
            ("--client-secret-env", options.client_secret_env),
            ("--scope", options.scope),
        ):
            if value is not None:
                raise UsageError(f"{flag} goes with --client-id.")
        return None
    if not options.client_id or options.client_secret_env is None:
        raise UsageError(
            "Client credentials are --client-id ID and --client-secret-env VAR. "
            "A client without a secret signs in with `mcpprobe login`."
        )
    return Client(options.client_id, secret_in(options.client_secret_env, "--client-secret-env"))
