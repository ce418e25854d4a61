"""The commands of docs/auth.md, as they are written."""

import re
import shutil

import pytest

from support.manual import blocks, follow
from support.protected import BROWSER, Watched, oauth_fixture

pytestmark = pytest.mark.docs


@pytest.mark.skipif(not shutil.which("sh"), reason="it needs a shell")
def test_each_command_ends_as_the_page_says(tmp_path):
    commands = "".join(blocks("docs/auth.md"))
    script = re.sub(r"(?m)# exits with (\d)$", r'&& exit 9; [ "$?" = \1 ]', commands)
    with oauth_fixture() as url:
        said = follow(script, tmp_path, env={"URL": url, "BROWSER": BROWSER})
    assert re.findall(r"auth: (\S+)", said) == ["bearer", "client-credentials", "login"]
    assert Watched.latest.asked("/revoke")
