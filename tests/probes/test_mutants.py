"""The mutating proxy, which benchmarks/mutants.py puts in front of the SDK servers."""

import pytest

from support.modern import Modern
from support.mutants import Trial
from support.mutating import HEADER, STATUS, Mutant, MutatingProxy
from support.running import SHARED, needs_shared

pytestmark = [needs_shared, pytest.mark.slow]

TOOL = {"name": "echo", "description": "Repeats.", "inputSchema": {"type": "object"}}
LISTED = "tools/list result", ("result", "tools", "*")


@pytest.fixture(scope="module")
def trial():
    with Modern(tools=[TOOL]) as server, MutatingProxy(server.url) as proxy:
        yield Trial(proxy, "2026-07-28", [], SHARED / "spec/schema")


@pytest.mark.parametrize(
    ("mutant", "caught_by"),
    [
        (Mutant(LISTED[0], (*LISTED[1], "name"), "rename"), "schema.message-valid"),
        (Mutant(LISTED[0], (*LISTED[1], "description"), "drop"), None),
        (Mutant(HEADER, ("body", "content-type"), "drop"), "http.request-content-type"),
        (Mutant(STATUS, ("404",), "retype"), "http.method-not-found-404"),
    ],
    ids=str,
)
def test_a_mutant_is_caught_unless_it_is_legal(trial, mutant, caught_by):
    assert mutant in trial.mutants(seed=1)
    assert (trial.why_legal(mutant) is None) == (caught_by is not None)
    found = trial.caught_by(mutant)
    assert caught_by in found if caught_by else not found
