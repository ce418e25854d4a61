"""The Skills probes on what is legal and odd, and on further ways to be wrong."""

from unittest.mock import patch

import pytest

from mcpprobe.probes.extensions.skills.frontmatter import disagreement
from mcpprobe.reference import hosting
from mcpprobe.reference.fixtures import PROFILES
from mcpprobe.reference.protocol import METHOD_NOT_FOUND, RpcError
from mcpprobe.reference.server import Parts
from mcpprobe.reference.skills import MAIN, NOTES, Skills
from mcpprobe.spec.terms import Scope, Status

from support.running import probe

MODERN = "2026-07-28"


def probed(part):
    with patch.object(hosting, "load", lambda _: Parts(PROFILES["skills"], part)):
        return probe("fixture:skills", MODERN, only=["skills.*"])


def editing(edit):
    class Edits(Skills):
        def entry(self, root):
            entry = super().entry(root)
            if root == NOTES:
                edit(entry)
            return entry

    return Edits


@pytest.mark.parametrize(
    ("written", "copy", "agrees"),
    [
        ("a: no", False, True),
        ("a: no", "no", True),
        ("a: 1e3", 1000, True),
        ("a: 1.0", 1, True),
        ("a: 2026-01-02", "2026-01-02T00:00:00.000Z", True),
        ("a:", None, True),
        ("a: >\n  two\n  lines", "two lines\n", True),
        ("a: {b: [1, x]}", {"b": [1, "x"]}, True),
        ("a: 1", True, False),
        ("a: 'b: c'", "b", False),
        ("a: {b: [1, x]}", {"b": [1]}, False),
        ("a: x\nb: y", "x", False),
        ("a: [", "[", False),
        ("a: &a [*a]", [[[]]], False),
    ],
)
def test_frontmatter_agrees_under_any_version_of_yaml(written, copy, agrees):
    for newline in ("\n", "\r\n"):
        text = f"---\n{written}\n---\nBody\n---\n".replace("\n", newline)
        assert (disagreement(text.encode(), {"a": copy}) is None) is agrees


def test_frontmatter_has_to_come_first():
    assert disagreement(b"# Title\n---\na: b\n---\n", {"a": "b"})


@pytest.mark.parametrize(
    ("edit", "caught_by"),
    [
        (lambda e: e.pop("resources"), "entry-shape"),
        (lambda e: e["resources"][0].update(digest="SHA256:" + "A" * 64), "entry-shape"),
        (lambda e: e.update(resources=[]), "manifest-complete"),
        (lambda e: e["resources"].append(e["resources"][0]), "manifest-complete"),
        (lambda e: e["resources"].pop(1), "manifest-complete"),  # the nested skill
        (
            lambda e: e["resources"].append(e["resources"][0] | {"uri": f"{NOTES}/../x"}),
            "manifest-complete",
        ),
        (lambda e: e["resources"][0].update(size=e["resources"][0]["size"] - 1), "digests"),
    ],
)
def test_a_wrong_entry_is_one_violation(edit, caught_by):
    assert probed(editing(edit)).violations() == {f"skills.{caught_by}"}


def test_a_skill_that_is_edited_meanwhile_is_not_at_fault():
    class Edited(Skills):
        stale = True

        async def listing(self, call):
            result = await super().listing(call)
            if self.stale and result["skills"][0]["uri"] == NOTES + MAIN:
                result["skills"][0]["resources"][0]["size"] += 1
                self.stale = False
            return result

    assert probed(Edited).violations() == set()


def test_an_empty_listing_is_legal_and_proves_nothing_of_entries():
    class Unlisted(Skills):
        async def listing(self, call):
            return {"skills": []}

    records = [record for record in probed(Unlisted).records if record.scope is Scope.EXTENSION]
    passed = {record.probe for record in records if record.status is not Status.NOT_TESTED}
    assert passed == {"skills.declaration", "skills.list-result", "skills.get-unknown"}
    assert not any(record.violation for record in records)


def test_a_missing_method_is_not_taken_for_an_unknown_skill():
    class NoGet(Skills):
        async def get(self, call):
            raise RpcError(METHOD_NOT_FOUND, "Method not found")

    result = probed(NoGet)
    assert result.violations() == {"skills.get-result"}
    assert result["skills.get-unknown"].status is Status.NOT_TESTED
