"""Comparing URLs: origins, and the identifiers of resources."""

from urllib.parse import unquote, urlsplit

_DEFAULT_PORTS = {"http": 80, "https": 443}


def origin_of(url: str) -> str | None:
    """In its one spelling. None for what is not an http or https URL."""
    try:
        parts = urlsplit(url)
        host, port = parts.hostname, parts.port
    except ValueError:
        return None
    if parts.scheme not in _DEFAULT_PORTS or not host:
        return None
    suffix = "" if port in (None, _DEFAULT_PORTS[parts.scheme]) else f":{port}"
    return f"{parts.scheme}://{f'[{host}]' if ':' in host else host}{suffix}"


def canonical(url: str) -> str:
    """A valid URL without its query and its last slash."""
    return f"{origin_of(url)}{urlsplit(url).path.rstrip('/')}"


def covers(resource: str, url: str) -> bool:
    """Whether a resource identifier is the URL itself, or a place above it on its origin."""
    if origin_of(resource) is None:
        return False
    above, own = (list(map(unquote, canonical(each).split("/"))) for each in (resource, url))
    return own[: len(above)] == above
