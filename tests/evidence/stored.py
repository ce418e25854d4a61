"""Making evidence, reading it and tampering with it."""

import hashlib
import json
import os
import subprocess

from mcpprobe.evidence.verify import verify

from support.running import probe


def record_run(root, *revisions, **options):
    revisions = revisions or ["2026-07-28"]
    return probe("fixture:dual", *revisions, root=root.path, quick=True, **options)


def problems(root, against=None):
    return [(problem.kind, problem.index) for problem in verify(root, against).problems]


def rows(root):
    return json.loads(root.matrix.read_bytes())["rows"]


def lines_of(path):
    return path.read_bytes().splitlines(keepends=True)


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def edited(line, rehash, **changes):
    entry = json.loads(line) | changes
    digest = entry.pop("hash")
    hashed = json.dumps(entry, separators=(",", ":"), ensure_ascii=False)[:-1].encode()
    digest = hashlib.sha256(hashed).hexdigest() if rehash else digest
    return hashed + f',"hash":"{digest}"}}\n'.encode()


def rechained(lines):
    """As someone would leave them who takes care over every hash."""
    result, prev = [], None
    for line in lines:
        result.append(edited(line, True, prev=prev))
        prev = json.loads(result[-1])["hash"]
    return result


def git(folder, *arguments, check=True):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    env = {key: value for key, value in os.environ.items() if not key.startswith("GIT_")}
    env |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    command = ["git", "-C", folder, *identity, *arguments]
    return subprocess.run(command, env=env, check=check, capture_output=True, text=True)


def commit(folder):
    git(folder, "init", "--initial-branch", "main")
    git(folder, "add", "--all")
    git(folder, "commit", "--allow-empty", "--message", "Record")
