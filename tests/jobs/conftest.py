import json
import sys
import textwrap

import pytest

from support.running import cli, in_process


class Project:
    """A folder with an mcpprobe.toml. `PYTHON` in it stands for this interpreter."""

    def __init__(self, path):
        self.path = path

    def write(self, name, text):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).replace("PYTHON", json.dumps(sys.executable)))
        return path

    def configure(self, text):
        return self.write("mcpprobe.toml", text)

    def __call__(self, *arguments, **env):
        return cli(*arguments, cwd=self.path, env=env)

    def in_process(self, *arguments, **env):
        return in_process(*arguments, cwd=self.path, env=env)

    def json(self, *arguments, **env):
        done = self(arguments[0], "--format", "json", *arguments[1:], **env)
        return done.returncode, [json.loads(line) for line in done.stdout.splitlines()]

    def runs(self):
        return sorted(self.path.glob("evidence/runs/*/*.jsonl"))


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
