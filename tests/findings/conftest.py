import json
from types import SimpleNamespace

import pytest

from support.running import cli


@pytest.fixture
def findings(tmp_path):
    """Runs `--format findings`. The result has each finding under its probe's id in `of`."""

    def run(*arguments):
        done = cli("run", "--no-record", "--format", "findings", *arguments, cwd=tmp_path)
        (line,) = done.stdout.splitlines()
        document = json.loads(line)
        of = {finding["probe"]: finding for finding in document["findings"]}
        return SimpleNamespace(**document, of=of, exit=done.returncode, size=len(line))

    return run
