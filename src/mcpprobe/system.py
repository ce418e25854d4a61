"""The calls that differ between POSIX and Windows."""

import os
import re
import shlex
import signal
import stat
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

CAN_REOPEN_STREAMS = sys.platform != "win32"  # whose console has a file type of its own
CAN_REUSE_PORTS = sys.platform != "win32"  # where that option lets two servers share one
LOOP_TAKES_SIGNALS = sys.platform != "win32"  # whose event loop wakes for every signal anyway

# Besides Ctrl-C, the signals that ask a process to end.
ENDINGS = [signal.SIGTERM]
if sys.platform != "win32":
    ENDINGS.append(signal.SIGHUP)


def own_group() -> dict[str, Any]:
    """Start-up arguments that let a child be ended with all it started, and spare it Ctrl-C."""
    if sys.platform == "win32":
        return {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
    return {"start_new_session": True}


def executable(program: str, cwd: Path | None, env: Mapping[str, str]) -> str:
    """`env` is the whole environment of the child."""
    return windows_executable(program, cwd, env) if sys.platform == "win32" else program


def windows_executable(program: str, cwd: Path | None, env: Mapping[str, str]) -> str:
    """Windows itself would search our folder and PATH, and not find `npx`, which is `npx.cmd`."""
    variables = {name.upper(): value for name, value in env.items()}
    extensions = variables.get("PATHEXT", ".COM;.EXE;.BAT;.CMD").lower().split(";")
    names = [program + extension for extension in extensions if extension]
    if Path(program).suffix.lower() in filter(None, extensions):
        names = [program]
    on_path = [] if re.search(r"[\\/]", program) else variables.get("PATH", "").split(";")
    start = (cwd or Path()).absolute()
    paths = (start / folder.strip('"') / name for folder in ("", *on_path) for name in names)
    return next((str(path) for path in paths if os.path.isfile(path)), program)  # noqa: PTH113


def end_group(pid: int, force: bool) -> None:
    if sys.platform == "win32":
        command = ["taskkill", "/T", "/PID", str(pid), *(["/F"] if force else [])]
        subprocess.run(command, capture_output=True)
        return
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL if force else signal.SIGTERM)


def split_command(line: str) -> list[str]:
    """Raises ValueError for a quote that is not closed."""
    return split_windows_command(line) if sys.platform == "win32" else shlex.split(line)


def split_windows_command(line: str) -> list[str]:
    """A backslash is part of a path, and so is an apostrophe unless two enclose a word."""
    words = []
    for quoted, word in re.findall(r"""('[^']*')(?!\S)|((?:"[^"]*"|\S)+)""", line):
        if word.count('"') % 2:
            raise ValueError("No closing quotation")
        words.append(quoted[1:-1] if quoted else word.replace('"', ""))
    return words


def write_launcher(path: Path, command: list[str]) -> Path:
    """A file that runs `command` when it is started. On Windows its name gains a suffix."""
    if sys.platform == "win32":
        path = path.with_suffix(".cmd")
        path.write_text(f"@{subprocess.list2cmdline(command)}\n", "utf-8")
    else:
        path.write_text(f"#!/bin/sh\nexec {shlex.join(command)}\n", "utf-8")
        path.chmod(0o700)
    return path


def copy_owner(status: os.stat_result, path: Path) -> None:
    """Where the user may give a file away."""
    if sys.platform != "win32":
        with suppress(PermissionError):
            os.chown(path, status.st_uid, status.st_gid)


def is_planted(file: Path, start: Path) -> bool:
    """Whether another user put the file in a folder that anyone can write to, above `start`.

    A checkout that belongs to another user, as in a CI container, is that user's throughout.
    """
    if sys.platform == "win32":
        return False
    mode = file.parent.stat().st_mode
    is_shared = mode & stat.S_IWOTH and (file.parent != start or mode & stat.S_ISVTX)
    here = next(folder for folder in (start, *start.parents) if folder.exists())
    return bool(is_shared) and file.lstat().st_uid not in (0, os.geteuid(), here.stat().st_uid)
