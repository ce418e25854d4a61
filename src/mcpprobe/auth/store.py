"""What `login` obtained, in files of the user's own: one for each server."""

import hashlib
import json
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from mcpprobe.auth.grant import Grant, is_bearer_token
from mcpprobe.auth.urls import canonical
from mcpprobe.errors import UsageError
from mcpprobe.files import write_atomically

FOLDER_VARIABLE = "MCPPROBE_CONFIG_DIR"

_LOCK_SECONDS = 120  # its holder may be suspended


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
        write_atomically(
            self.path, [json.dumps(asdict(_File(1, grants)), indent=2).encode()], 0o600
        )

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


def _read(content: bytes) -> list[Grant]:
    from pydantic import TypeAdapter

    return TypeAdapter(_File).validate_json(content, strict=True).grants


def _config_folder() -> Path:
    if named := os.environ.get(FOLDER_VARIABLE):
        return Path(named).expanduser()
    from platformdirs import user_config_path

    return user_config_path("mcpprobe", appauthor=False)
