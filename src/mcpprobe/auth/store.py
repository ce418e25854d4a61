"""What `login` obtained, in files of the user's own: one for each server."""

import hashlib
import json
import os
import re
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from mcpprobe.auth.discovery import canonical
from mcpprobe.errors import UsageError

FOLDER_VARIABLE = "MCPPROBE_CONFIG_DIR"

_MARGIN_SECONDS = 60
_LOCK_SECONDS = 120  # its holder may be suspended

AuthMethod = Literal["none", "client_secret_basic", "client_secret_post"]


@dataclass(frozen=True)
class Client:
    """mcpprobe as one authorization server knows it."""

    id: str
    secret: str | None = field(default=None, repr=False)
    method: AuthMethod = "none"  # how it authenticates at the token endpoint


@dataclass(frozen=True)
class Grant:
    """An access token, and all that it takes to get the next one."""

    issuer: str
    issuer_named: bool  # by the user, and not only by the server
    resource: str
    client: Client
    token_endpoint: str
    revocation_endpoint: str | None
    scope: str | None
    access_token: str = field(default="", repr=False)
    refresh_token: str | None = field(default=None, repr=False)
    issued_at: float = 0
    expires_at: float | None = None

    @property
    def secrets(self) -> list[str]:
        return [s for s in (self.access_token, self.refresh_token, self.client.secret) if s]

    @property
    def is_due(self) -> bool:
        """Whether it is time to replace the access token."""
        if self.expires_at is None:
            return False
        margin = min(_MARGIN_SECONDS, (self.expires_at - self.issued_at) / 2)
        return time.time() >= self.expires_at - margin

    @property
    def has_expired(self) -> bool:
        return self.expires_at is not None and time.time() >= self.expires_at


@dataclass(frozen=True)
class _File:
    format: Literal[1]
    grants: list[Grant]


class DamagedStore(UsageError):
    pass


class Store:
    """One server's grants: one for each issuer, the latest login last."""

    def __init__(self, url: str) -> None:
        key = f"{canonical(url)}?{urlsplit(url).query}".encode(errors="backslashreplace")
        self.path = _config_folder() / "logins" / f"{hashlib.sha256(key).hexdigest()[:32]}.json"

    def grants(self) -> list[Grant]:
        try:
            grants = _read(self.path.read_bytes())
            if all(is_bearer_token(grant.access_token) for grant in grants):
                return grants
        except OSError as error:
            if not os.path.lexists(self.path):
                return []
            raise self._damaged(error.strerror or "it cannot be opened") from error
        except ValueError:
            pass
        raise self._damaged("it is damaged")

    def grant(self, issuer: str | None = None) -> Grant | None:
        return next((g for g in reversed(self.grants()) if issuer in (None, g.issuer)), None)

    def write(self, grants: list[Grant]) -> None:
        """Call it under `locked`."""
        if not grants:
            self.path.unlink(missing_ok=True)
            return
        descriptor, scratch = tempfile.mkstemp(dir=self.path.parent)  # its mode is 0600
        try:
            with os.fdopen(descriptor, "w", encoding="utf-8") as file:
                json.dump(asdict(_File(1, grants)), file, indent=2)
                file.flush()
                os.fsync(file.fileno())
            Path(scratch).replace(self.path)
        finally:
            Path(scratch).unlink(missing_ok=True)

    @asynccontextmanager
    async def locked(self) -> AsyncIterator[None]:
        """A refresh token may work only once, so two runs must not both spend it."""
        from filelock import AsyncFileLock

        self.prepare()
        async with AsyncFileLock(self.path.with_suffix(".lock"), _LOCK_SECONDS, mode=0o600):
            yield

    def prepare(self) -> None:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        (self.path.parent / ".gitignore").write_text("*\n")  # config folders get committed too

    def _damaged(self, why: str) -> DamagedStore:
        return DamagedStore(
            f"The login in {self.path} cannot be read: {why}. "
            "Replace it with `mcpprobe login`, or pass it over with --anonymous."
        )


def is_bearer_token(text: str) -> bool:
    """Whether it can stand in a header."""
    return bool(re.fullmatch(r"[!-~]+", text))


def _read(content: bytes) -> list[Grant]:
    from pydantic import TypeAdapter

    return TypeAdapter(_File).validate_json(content, strict=True).grants


def _config_folder() -> Path:
    if named := os.environ.get(FOLDER_VARIABLE):
        return Path(named).expanduser()
    from platformdirs import user_config_path

    return user_config_path("mcpprobe", appauthor=False)
