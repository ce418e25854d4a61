"""Faults in the Skills extension."""

from mcpprobe.reference.faults.kit import (
    Edit,
    edit_capabilities,
    edit_result,
    fault,
    replace_error,
    when,
)
from mcpprobe.reference.protocol import INTERNAL_ERROR, SKILLS, Object
from mcpprobe.reference.skills import MAIN, NOTES, Skills

ON = "skills"
_DIRECTORY = "resources/directory/read"


def edit_entry(probe: str, edit: Edit) -> None:
    """Changes one skill's entry, wherever it is given."""

    @fault(probe, ON)
    class EditsEntry(Skills):
        def entry(self, root: str) -> Object:
            entry = super().entry(root)
            if root == NOTES:
                edit(entry)
            return entry


edit_capabilities(
    "skills.declaration", lambda c: c["extensions"][SKILLS].update(directoryRead="yes"), ON
)
edit_result("skills.list-result", "skills/list", lambda r: r.pop("ttlMs"), ON)
edit_result(
    "skills.get-result", "skills/get", when("skill", lambda r: r.update(r.pop("skill"))), ON
)
replace_error("skills.get-unknown", "skills/get", "No such skill", INTERNAL_ERROR, ON)
edit_entry("skills.entry-shape", lambda e: e["resources"][-1].pop("size"))
edit_entry("skills.name", lambda e: e["frontmatter"].update(name="Tidy Notes"))
edit_entry("skills.manifest-complete", lambda e: e["resources"].pop())
edit_entry("skills.digests", lambda e: e["resources"][-1].update(digest="sha256:" + "0" * 64))
edit_entry("skills.frontmatter", lambda e: e["frontmatter"].pop("license"))
edit_entry("skills.limits", lambda e: e["resources"][-1].update(size=2**24))
edit_result("skills.names-unique", "skills/list", lambda r: r["skills"].extend(r["skills"][:1]), ON)
edit_result(
    "skills.resource-metadata",
    "resources/list",
    lambda r: [e.update(name="SKILL.md") for e in r["resources"] if e["uri"].endswith(MAIN)],
    ON,
)
edit_result(
    "skills.directory-read",
    _DIRECTORY,
    lambda r: [e.pop("mimeType") for e in r["resources"] if e["mimeType"] == "inode/directory"],
    ON,
)
replace_error("skills.directory-invalid", _DIRECTORY, "No such directory", {"resources": []}, ON)
