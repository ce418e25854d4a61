"""Where a run came from: the git commit of what it probed, and the CI run."""

import os
import re
import subprocess
import time
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from mcpprobe.evidence.models import Checkout
from mcpprobe.evidence.redaction import Redactor, storable
from mcpprobe.evidence.secrets import url_secrets

_CI_URLS = (
    "{GITHUB_SERVER_URL}/{GITHUB_REPOSITORY}/actions/runs/{GITHUB_RUN_ID}",
    "{CI_JOB_URL}",  # GitLab
    "{CIRCLE_BUILD_URL}",
    "{BUILDKITE_BUILD_URL}",
    "{SYSTEM_COLLECTIONURI}{SYSTEM_TEAMPROJECTID}/_build/results?buildId={BUILD_BUILDID}",  # Azure
    "{BUILD_URL}",  # Jenkins
)
_INSTALLED = {"node_modules", "site-packages", ".venv", "venv"}  # other people's code
_OUR_OWN = ("**/evidence/**", "**/matrix/conformance-matrix.json", "**/matrix/compacted/**")
_GIT_SECONDS = 5


def ci_run() -> str | None:
    """Its address."""
    variables = {name: value for name, value in os.environ.items() if value}
    for template in _CI_URLS:
        try:
            url = template.format_map(variables)
        except KeyError:
            continue
        if re.match(r"https?://", url):
            return storable(Redactor(url_secrets(url)).url(url))
    return None


def checkout_of(command: Sequence[str], cwd: Path | None) -> Checkout | None:
    """The one that holds the command's script, or else the one in which it starts."""
    folder = (cwd or Path()).absolute()
    if not command:  # a sweep asks this for each of its targets
        return _of_folder(folder, int(time.monotonic()))
    program, *arguments = command
    for word in (*arguments, *[program] * (Path(program).name != program)):
        path = folder / word
        if os.path.isfile(path) and not _INSTALLED & {*path.parts}:  # noqa: PTH113 - long names
            return _checkout(path.parent, path.name)
    return _checkout(folder)


@lru_cache(maxsize=1)
def _of_folder(folder: Path, _second: int) -> Checkout | None:
    return _checkout(folder)


def _checkout(folder: Path, script: str | None = None) -> Checkout | None:
    ours = (f":(top,glob,exclude){pattern}" for pattern in _OUR_OWN)
    status = _git_status(folder, "--branch", "--untracked-files=no", "--", ":/", *ours)
    if not (commit := re.search(r"(?m)^# branch\.oid ([0-9a-f]{40,64})$", status)):
        return None
    if script:
        status += _git_status(folder, "--untracked-files=all", "--", f":(literal){script}")
    return Checkout(
        commit=commit[1],
        modified=any(not line.startswith("#") for line in status.splitlines()),
        found_by="script" if script else "working-directory",
    )


def _git_status(folder: Path, *arguments: str) -> str:
    """Empty outside a repository, and where there is no git."""
    git = ["git", "--no-optional-locks", "-c", "core.fsmonitor=false"]
    # In a git hook, these would lead to the hook's repository from any folder.
    hook = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    try:
        done = subprocess.run(
            [*git, "status", "--porcelain=v2", *arguments],
            cwd=folder,
            env={name: value for name, value in os.environ.items() if name not in hook},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_GIT_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return done.stdout.decode(errors="replace")
