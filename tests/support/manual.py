"""Following the manual's code blocks as they are written."""

import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from support.running import MCPPROBE, PROJECT

PAGES = sorted(
    path.relative_to(PROJECT).as_posix()
    for pattern in ("*.md", "docs/*.md", "fixtures/*.md")
    for path in PROJECT.glob(pattern)
)

# `node server.js` is the reader's own server. The reference server stands in for it.
PROGRAMS = {
    "mcpprobe": f'exec {shlex.join(MCPPROBE)} "$@"',
    "node": f"exec {shlex.quote(sys.executable)} -m mcpprobe.reference dual",
}


def text_of(page):
    return (PROJECT / page).read_text("utf-8")


def blocks(page, language="sh"):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```$", text_of(page))


def follow(commands, folder, code=0, env=None, programs=PROGRAMS):
    """Returns what they printed."""
    done = shell(commands, folder, env, programs)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout


def shell(commands, folder, env=None, programs=PROGRAMS):
    """Runs them in a shell that stops at the first failure."""
    with tempfile.TemporaryDirectory() as shims:
        for name, line in programs.items():
            Path(shims, name).write_text(f"#!/bin/sh\n{line}\n")
            Path(shims, name).chmod(0o755)
        return subprocess.run(
            ["sh", "-ec", commands],
            cwd=folder,
            env={**os.environ, "PATH": f"{shims}:{os.environ['PATH']}", **(env or {})},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            timeout=600,
        )
