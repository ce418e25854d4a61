"""Whom a run acts as, from its options. Nothing is sent."""

from dataclasses import replace
from urllib.parse import urlsplit

from mcpprobe.auth.credentials import Credentials, Tls, credentials_for
from mcpprobe.auth.grant import Client
from mcpprobe.auth.spare import Spare
from mcpprobe.auth.store import Store
from mcpprobe.auth.tokens import read_spares, secret_in
from mcpprobe.auth.urls import origin_of
from mcpprobe.engine.options import Options
from mcpprobe.errors import UsageError
from mcpprobe.targets.target import Target, is_loopback
from mcpprobe.transports.network import tls_context


def identify(target: Target, options: Options, on_stdio: bool) -> Credentials:
    if on_stdio:
        if options.headers or options.bearer_env:
            raise UsageError("stdio has no headers. Pass credentials to the process with --env.")
        if flag := next(iter(options.auth_flags), None):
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
    variables = {spare: getattr(options, f"{spare}_env") for spare in Spare}
    spares = read_spares(variables, [*given.echoes, *(login.secrets if login else ())])
    credentials = replace(
        given,
        tls=_tls(target, options),
        client=client,
        login=login,
        minted=takes_any and _is_protected(target.fixture),
        spares=spares,
    )
    if spares and credentials.method == "none":
        raise UsageError(
            f"{next(iter(spares)).flag} is tried beside credentials that work. "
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
    tls = Tls(options.ca_cert, options.client_cert, options.client_key)
    if tls != Tls():
        tls_context("https", tls)  # a file that cannot be used is bad usage
    return tls


def _client(options: Options) -> Client | None:
    if options.client_id is None:
        if stray := sorted(options.auth_flags.keys() & {"--client-secret-env", "--scope"}):
            raise UsageError(f"{stray[0]} goes with --client-id.")
        return None
    if not options.client_id or options.client_secret_env is None:
        raise UsageError(
            "Client credentials are --client-id ID and --client-secret-env VAR. "
            "A client without a secret signs in with `mcpprobe login`."
        )
    return Client(options.client_id, secret_in(options.client_secret_env, "--client-secret-env"))


def _is_protected(fixture: str | None) -> bool:
    if fixture is None:
        return False
    from mcpprobe.reference.fixtures import load

    return load(fixture).profile.protected
