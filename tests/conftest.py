import os
import signal
import uuid

import pytest
from hypothesis import settings

from support import running

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")

# Tests talk to loopback and to nothing else, so no proxy may stand in between.
for _name in [name for name in os.environ if name.lower().endswith("_proxy")]:
    del os.environ[_name]

# A shell starts a background job with Ctrl-C ignored, and the tests' processes would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Under it the commands print annotations.
os.environ.pop("GITHUB_ACTIONS", None)

# The logins of whoever runs the tests are never read, not even by a fixture of a wider scope.
os.environ["MCPPROBE_CONFIG_DIR"] = os.path.join(os.devnull, "none")  # noqa: PTH118


_NOT_FAST = ("process", "sdk", "browser", "docs", "slow", "hosts")


def pytest_addoption(parser):
    parser.addoption(
        "--fast", action="store_true", help="run the command in process, and no marked test"
    )


def pytest_configure(config):
    if config.getoption("--fast"):
        running.FAST = True
        config.option.markexpr = f"not ({' or '.join(_NOT_FAST)})"


@pytest.fixture(autouse=True)
def config_folder(tmp_path_factory, monkeypatch):
    """Each test has a token store of its own, which is not made until it is written."""
    folder = tmp_path_factory.getbasetemp() / f"config-{uuid.uuid4().hex}"
    monkeypatch.setenv("MCPPROBE_CONFIG_DIR", str(folder))
    return folder
