import json
import shlex
import sys
from pathlib import Path

import pytest

from support.running import cli


class SampleHost:
    """`sample(ARGUMENTS, **habits)` runs `mcpprobe hosts` with it, and gives the host's record."""

    def __init__(self, folder):
        self.folder, self.program = folder, folder / "sample-host"
        self.journal = folder / "journal"
        self.journal.touch()
        self.flag = f"--host=opencode={self.program}"
        self.behave()

    def behave(self, **habits):
        script = Path(__file__).parents[1] / "support/sample_host.py"
        words = [
            sys.executable,
            "-I",
            str(script),
            json.dumps({"journal": str(self.journal), **habits}),
        ]
        self.program.write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
        self.program.chmod(0o755)

    def command(self, *arguments, env=None):
        return cli(*arguments, cwd=self.folder, env=env)

    def __call__(self, *arguments, env=None, **habits):
        self.behave(**habits)
        self.done = self.command("hosts", "--format=json", self.flag, *arguments, env=env)
        assert self.done.stdout, self.done.stderr
        self.run = json.loads(self.done.stdout)
        return self.run["records"][0]

    def noted(self, key):
        entries = map(json.loads, self.journal.read_text().splitlines())
        return [entry[key] for entry in entries if key in entry]

    def evidence(self):
        return "".join(path.read_text() for path in self.folder.glob("evidence/runs/*/*"))


@pytest.fixture
def sample(tmp_path):
    return SampleHost(tmp_path)
