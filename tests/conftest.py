import os
import uuid

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")

# Tests talk to loopback and to nothing else, so no proxy may stand in between.
for _name in [name for name in os.environ if name.lower().endswith("_proxy")]:
    del os.environ[_name]

# Nor may the logins of whoever runs them be read, by a fixture of any scope.
os.environ["MCPPROBE_CONFIG_DIR"] = os.path.join(os.devnull, "none")  # noqa: PTH118


@pytest.fixture(autouse=True)
def config_folder(tmp_path_factory, monkeypatch):
    """Each test has a token store of its own, which is not made until it is written."""
    folder = tmp_path_factory.getbasetemp() / f"config-{uuid.uuid4().hex}"
    monkeypatch.setenv("MCPPROBE_CONFIG_DIR", str(folder))
    return folder
