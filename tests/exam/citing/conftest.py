import pytest

from mcpprobe.evidence.root import Root
from mcpprobe.exam import bundled_runs as bundled
from mcpprobe.exam.citations.sources import Sources

from support.citing import LEGACY, MODERN, UNKNOWN_METHOD, filed, recorded, write_bank


def pytest_itemcollected(item):
    if "whole_runs" in item.fixturenames:
        item.add_marker(pytest.mark.slow)


@pytest.fixture(autouse=True)
def nothing_carried(request, monkeypatch, tmp_path):
    if "with_carried" not in request.fixturenames:
        monkeypatch.setattr(bundled, "FOLDER", tmp_path / "absent")


@pytest.fixture
def with_carried():
    """Leaves the package's runs in sight."""


@pytest.fixture
def root(tmp_path):
    return Root(tmp_path / "root")


@pytest.fixture(scope="session")
def conforming(tmp_path_factory):
    folder = tmp_path_factory.mktemp("conforming")
    only = [UNKNOWN_METHOD, "tools.unknown-tool-error", "jsonrpc.utf8"]
    return recorded(folder, "fixture:dual", LEGACY, MODERN, only=only)


@pytest.fixture(scope="session")
def violating(tmp_path_factory):
    folder = tmp_path_factory.mktemp("violating")
    return recorded(folder, f"fixture:dual+{UNKNOWN_METHOD}", MODERN, only=[UNKNOWN_METHOD])


@pytest.fixture(scope="session")
def whole_runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    return [
        recorded(folder, "fixture:dual", LEGACY, MODERN, transport="stdio"),
        recorded(folder, "fixture:legacy-tasks", LEGACY),
        recorded(folder, "fixture:modern-tasks", MODERN),
    ]


@pytest.fixture(scope="session")
def whole_root(tmp_path_factory, whole_runs):
    """Nearly every probe: a server on stdio, and a newer run of one on HTTP for each era."""
    root = Root(tmp_path_factory.mktemp("refiled"))
    for run, name, days_ago in zip(whole_runs, ("piped", "old", "new"), (9, 8, 8), strict=True):
        filed(run, root, name, days_ago)
    return root


@pytest.fixture(scope="session")
def everything(whole_root):
    return Sources(whole_root)


@pytest.fixture
def bank(tmp_path):
    stem = f"In {MODERN}, a client calls a method that the server lacks. Which error comes back?"
    return write_bank(tmp_path / "bank.json", (stem, "-32600", "*-32601", "-32602", "-32700"))
