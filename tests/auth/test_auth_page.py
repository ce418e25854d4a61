"""The commands of docs/auth.md, as they are written."""

import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest

from support.protected import Watched, oauth_fixture
from support.running import MCPPROBE, PROJECT

BLOCKS = re.findall(r"(?ms)^```sh\n(.*?)^```$", (PROJECT / "docs/auth.md").read_text("utf-8"))
BROWSER = "import sys, urllib.request; urllib.request.urlopen(sys.argv[1])"


@pytest.mark.skipif(not shutil.which("sh"), reason="it needs a shell")
def test_each_command_ends_as_the_page_says(tmp_path):
    script = re.sub(r"(?m)# exits with (\d)$", r'&& exit 9; [ "$?" = \1 ]', "".join(BLOCKS))
    with oauth_fixture() as url:
        browser = shlex.join([sys.executable, "-c", BROWSER, "%s"])
        done = subprocess.run(
            ["sh", "-ec", f'mcpprobe() {{ {shlex.join(MCPPROBE)} "$@"; }}\n{script}'],
            cwd=tmp_path,
            env={**os.environ, "URL": url, "BROWSER": browser},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            timeout=600,
        )
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.findall(r"auth: (\S+)", done.stdout) == ["bearer", "client-credentials", "login"]
    assert Watched.latest.asked("/revoke")
