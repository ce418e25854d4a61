"""Each heading of the specification has a probe or a reason, and our pages name real probes."""

import re
from fnmatch import filter as matching

from trace_spec import HEADINGS, NOTES, place, trace

from mcpprobe.probes.catalogue import catalogue
from mcpprobe.spec.pages import MOVED, anchor_key, pages
from mcpprobe.spec.revisions import PROTOCOL

from support.running import PROJECT


def untraced(**changed):
    return {(row.page, row.heading) for row in trace(**changed) if row.kind is None}


def test_every_heading_has_a_probe_or_a_reason():
    assert untraced() == set(), "Cite it from a probe, or add a note to scripts/spec_notes.toml"


def test_a_heading_that_loses_its_probes_or_its_note_is_found():
    others = [probe for probe in catalogue().values() if "ping" not in probe.id]
    assert ("basic/utilities/ping", "Behavior Requirements") in untraced(probes=others)
    assert ("client/sampling", "User Interaction Model") in untraced(notes=[])


def test_a_new_probe_takes_the_place_of_a_note_that_one_is_missing():
    notes = [{"at": ["basic/utilities/ping#behavior-requirements"], "missing": "the answer"}]

    def kinds(probes):
        rows = (row for row in trace(probes, notes) if row.page == "basic/utilities/ping")
        return {row.kind for row in rows if row.heading == "Behavior Requirements"}

    assert (kinds([]), kinds([catalogue()["ping.empty-result"]])) == ({"No probe"}, {"Probed"})


def test_the_headings_are_those_of_the_index():
    for revision in PROTOCOL:
        indexed = {page: found for page, found in pages(revision).items() if MOVED not in found}
        assert HEADINGS[revision].keys() == indexed.keys()
        for page, headings in HEADINGS[revision].items():
            assert {anchor_key(heading) for heading in headings if heading} <= indexed[page]


def test_each_note_names_real_headings_and_probes():
    real = {(row.page, anchor_key(row.heading)) for row in trace()}
    named = [name for note in NOTES["note"] for name in note["at"]]
    assert [name for name in named if place(name) not in real] == []
    assert len(set(map(place, named))) == len(named)
    globs = (glob for note in NOTES["note"] for glob in note.get("probes", ()))
    assert [glob for glob in globs if not matching(catalogue(), glob)] == []


def test_the_map_of_the_official_suite_names_real_probes():
    page = (PROJECT / "docs/official-suite.md").read_text("utf-8")
    cells = re.findall(r"(?m)^\| `[^|]+\| (`[^|]+`) \|", page)
    globs = [glob for cell in cells for glob in re.findall(r"`([^`]+)`", cell)]
    assert len(globs) > 100
    assert [glob for glob in globs if not matching(catalogue(), glob)] == []
