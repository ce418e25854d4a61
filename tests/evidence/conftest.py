import shutil

import pytest
from evidence.stored import record_run

from mcpprobe.evidence.root import Root


@pytest.fixture(scope="session")
def recorded(tmp_path_factory):
    """Two real runs. Tests that change anything take `root`."""
    root = Root(tmp_path_factory.mktemp("recorded"))
    record_run(root, "2025-11-25", "2026-07-28", name="first")
    record_run(root, name="second")
    return root


@pytest.fixture
def root(recorded, tmp_path):
    return Root(shutil.copytree(recorded.path, tmp_path / "root"))
