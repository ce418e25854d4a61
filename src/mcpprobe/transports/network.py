"""What lies between mcpprobe and a URL: the proxy, TLS, and the ways that connecting fails."""

import os
import re
import socket
import ssl
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import NoReturn
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import httpx

from mcpprobe.auth.credentials import Tls
from mcpprobe.errors import UsageError
from mcpprobe.wire.exchange import Failure

_WANTS_CERTIFICATE = re.compile(r"ALERT_(CERTIFICATE_|BAD_CERTIFICATE|UNKNOWN_CA)")


def check_route(url: str, tls: Tls | None = None) -> None:
    """Raises UsageError for a URL, proxy or CA bundle with which nothing could be sent."""
    try:
        parsed = httpx.URL(url)
        scheme, _ = parsed.scheme, parsed.host  # which decodes an international name
    except (httpx.InvalidURL, ValueError) as error:
        raise UsageError("The URL is not valid: check its host and port.") from error
    tls_context(scheme, tls)
    proxy_for(url)


def proxy_for(url: str) -> str | None:
    """The proxy that the environment names for this URL."""
    parts, proxies = urlsplit(url), getproxies()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    if not proxy or proxy_bypass(parts.netloc) or proxy_bypass(parts.hostname or ""):
        return None
    return _usable(proxy if "://" in proxy else f"http://{proxy}")


@cache
def _usable(proxy: str) -> str:
    try:
        httpx.AsyncHTTPTransport(proxy=proxy, verify=_no_tls())
    except (ImportError, ValueError, httpx.InvalidURL) as error:
        raise UsageError(
            "The proxy in HTTP_PROXY, HTTPS_PROXY or ALL_PROXY cannot be used. "
            "Give an http:// proxy, or install httpx[socks] for a SOCKS one."
        ) from error
    return proxy


def tls_context(scheme: str, tls: Tls | None = None) -> ssl.SSLContext:
    if scheme != "https":
        return _no_tls()
    names = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
    name = next(filter(os.environ.get, names), names[0])
    usual = os.environ.get(name) or None, os.environ.get("SSL_CERT_DIR") or None
    try:
        return _trusting(*usual) if tls in (None, Tls()) else _extended(*usual, tls)
    except OSError as error:
        raise UsageError(f"The CA bundle named by {name} cannot be read: {error}.") from error


@cache
def _no_tls() -> ssl.SSLContext:
    """httpx wants one for plain http too, and loading CAs is slow."""
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


@cache
def _trusting(bundle: str | None, folder: str | None) -> ssl.SSLContext:
    if bundle or folder:
        return ssl.create_default_context(cafile=bundle, capath=folder)
    return httpx.create_ssl_context()


@lru_cache(16)
def _extended(bundle: str | None, folder: str | None, tls: Tls) -> ssl.SSLContext:
    def ask_for_password() -> NoReturn:
        raise UsageError("The client certificate's key is encrypted. Give a decrypted copy.")

    context = _trusting.__wrapped__(bundle, folder)
    files = {
        "--ca-cert": tls.ca_cert,
        "--client-cert": tls.client_cert,
        "--client-key": tls.client_key,
    }
    for flag, path in files.items():
        if path and not os.access(path, os.R_OK):
            raise UsageError(f"{flag} names {path}, which is missing or cannot be read.")
    try:
        if tls.ca_cert:
            context.load_verify_locations(tls.ca_cert)
    except OSError as error:
        raise UsageError(f"--ca-cert names {tls.ca_cert}, which is no PEM certificate.") from error
    try:
        if tls.client_cert:
            context.load_cert_chain(tls.client_cert, tls.client_key, ask_for_password)
    except OSError as error:
        raise UsageError(
            f"--client-cert needs a PEM certificate in {tls.client_cert}, "
            "and the key that belongs to it there or in --client-key."
        ) from error
    return context


def explain(error: Exception) -> tuple[Failure, str, str]:
    """The failure, its cause and the advice for an error that came before any reply."""
    for cause in _causes(error):
        if isinstance(cause, ssl.SSLCertVerificationError):
            return (
                Failure.UNREACHABLE,
                f"the TLS certificate was rejected ({cause.verify_message.rstrip('.')})",
                "For a private CA, give --ca-cert or set SSL_CERT_FILE to its certificate.",
            )
        if isinstance(cause, ssl.SSLError) and _WANTS_CERTIFICATE.search(str(cause)):
            return (
                Failure.UNREACHABLE,
                "the server wants a client certificate that it knows",
                "Give one with --client-cert and --client-key.",
            )
        if isinstance(cause, ssl.SSLError) and isinstance(error, httpx.ConnectError):
            return Failure.UNREACHABLE, "the TLS handshake failed", "Try http:// for this port."
        if isinstance(cause, socket.gaierror):
            return Failure.UNREACHABLE, "the host name does not resolve", "Check its spelling."
        if isinstance(cause, ConnectionRefusedError):
            return (
                Failure.UNREACHABLE,
                "the connection was refused",
                "Check that the server is running and listens on that port.",
            )
    if isinstance(error, httpx.ProxyError):
        return Failure.UNREACHABLE, "the proxy refused", "Check HTTPS_PROXY and NO_PROXY."
    if isinstance(error, httpx.ConnectError):
        return Failure.UNREACHABLE, "no connection could be made", "Check the host and port."
    return (
        Failure.CLOSED,
        "the connection ended without an HTTP reply",
        "Check the server's log, and whether the port expects http, https or a --client-cert.",
    )


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()  # an exception that is raised again can become its own cause
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        if isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        else:
            error = error.__cause__ or error.__context__
