"""Links to the specification, and quotations from a made-up checkout."""

import json

import pytest

from mcpprobe.errors import UsageError
from mcpprobe.exam.check.spec_links import SpecCheckout
from mcpprobe.probes.catalogue import catalogue
from mcpprobe.spec.features import FEATURES

from support.citing import LEGACY, MODERN, check, codes, edit, write_bank

SITE = "https://modelcontextprotocol.io/specification"


@pytest.fixture
def checked(tmp_path, root):
    def checking(rationale, **options):
        path = write_bank(tmp_path / "bank.json", (f"In {MODERN}, why?", "*So", "No"))
        edit(path, '"See the specification."', json.dumps(rationale))
        return check(path, root, **options).questions[0]

    return checking


@pytest.fixture
def checkout(tmp_path):
    for revision, text in (
        (MODERN, "Kettles **MUST** whistle [when the\nwater](/a/b) boils, and `then` stop."),
        (LEGACY, "Kettles MAY stay silent all day long."),
    ):
        page = tmp_path / f"spec/docs/specification/{revision}/basic/index.mdx"
        page.parent.mkdir(parents=True)
        page.write_text(text)
    return SpecCheckout(tmp_path / "spec")


@pytest.mark.parametrize(
    ("link", "problem"),
    [
        (f"{SITE}/{MODERN}/basic/no-such-page#x", "has no page basic/no-such-page"),
        (f"{SITE}/{MODERN}/server/tool.", "Did you mean server/tools?"),
        (f"[it]({SITE}/{LEGACY}/server/discover)", f"It is a page of {MODERN}"),
        (f"{SITE}/latest/server/tools#nothing", "no section #nothing"),
        (f"{SITE}/2025-01-01/basic", "no revision 2025-01-01"),
    ],
)
def test_a_dead_link_is_told_with_its_cause(checked, link, problem):
    (finding,) = checked(f"See {link}").findings
    assert finding.code == "dead-spec-link"
    assert problem in finding.message


def test_live_redirected_and_foreign_links_pass(checked):
    pages = ["", "/", "/basic/", "/basic/index#_meta", "/schema#tool", "/basic/lifecycle#any"]
    links = [f"{SITE}/{MODERN}{page}" for page in pages]
    links += [f"{SITE}/draft/anything", "https://example.com/specification/2025-01-01/x"]
    assert checked(", ".join(f"({link})" for link in links)).findings == []


def test_every_link_that_mcpprobe_writes_is_alive(checked):
    links = {probe.spec_url(r) for probe in catalogue().values() for r in probe.revisions}
    links |= {feature.change.url for feature in FEATURES.values() if feature.change}
    assert checked(" ".join(sorted(filter(None, links)))).findings == []


@pytest.mark.parametrize(
    ("rationale", "expected"),
    [
        ('The spec says "kettles MUST whistle when the water boils".', []),
        ("The spec says \u201cKettles MUST whistle ... and then stop\u201d.", []),
        ('The spec says "kettles SHOULD whistle when the water boils".', ["misquoted"]),
        ('The spec says "kettles MAY stay silent all day".', ["misquoted"]),
        (f'"Kettles MAY stay silent all day" ({SITE}/{LEGACY}/basic)', []),
        (f'"Kettles MAY stay silent all day" ({SITE}/2025-06-18/basic)', ["quotation-unchecked"]),
        ('A user types "put the kettle on for me please".', []),
        ('The spec calls it "a loud kettle".', []),
    ],
)
def test_quotations_are_checked_only_against_a_checkout(checked, checkout, rationale, expected):
    assert codes(checked(rationale, checkout=checkout)) == expected
    assert codes(checked(rationale)) == []


def test_a_folder_that_is_no_checkout_is_refused(tmp_path):
    with pytest.raises(UsageError, match="holds no revision of the specification"):
        SpecCheckout(tmp_path / "absent")
