"""On servers that others wrote, what `run` says is what real clients and hosts then do."""

import pytest

from mcpprobe.findings.impact import table

from support import published, sdks
from support.predictions import expected_of, harmed, plainly_harmed, predicted

pytestmark = pytest.mark.hosts
each_server = pytest.mark.parametrize("name", published.NAMES)


@each_server
def test_it_matches_its_baseline(name):
    done = published.checked(name).done
    assert done.returncode == 0, f"{done.stdout}\nIf that is meant: make published-baselines"


@each_server
def test_breaks_names_the_clients_that_fail(name):
    breaking = [each for each in published.checked(name).findings if each.impact == "breaks"]
    for sdk in sdks.OFFICIAL:
        sdks.require(sdk)
    failing = {sdk for sdk, steps in published.client_failures(name).items() if steps}
    in_hosts = published.in_hosts(name)
    failing |= {host for host, record in in_hosts.items() if record["status"] != "SUPPORTED"}

    keys = {(each["client"], each["version"]): key for key, each in table("impact").items()}
    named = {keys.get((a.client, a.version)) for each in breaking for a in each.affects} - {None}
    if any(record.facts.get("broken") for each in breaking for record in each.records):
        named |= failing | in_hosts.keys()  # the server fails at its own job, so every host must
    if name == "toolbox-sse":
        # The errand reaches this URL by HTTP+SSE, and the finding is about Streamable HTTP.
        named, failing = named - {*sdks.OFFICIAL}, failing - {*sdks.OFFICIAL}
    assert (named, bool(breaking)) == (failing, bool(failing))


@pytest.mark.parametrize("name", [name for name in published.NAMES if name != "toolbox-sse"])
def test_the_probes_predict_which_tools_each_host_harms(name):
    records = published.checked(name).records
    for host, record in published.in_hosts(name).items():
        there = (r.model_dump(mode="json") for r in records if r.revision == record["revision"])
        expected = expected_of(host, predicted(there))
        if not record["facts"]["connected"]:
            continue  # which is `breaks`
        assert plainly_harmed(record["facts"]) <= expected <= harmed(record["facts"]), host


@pytest.mark.parametrize(
    ("name", "probe", "impact", "words"),
    [
        ("toolbox", "http.origin-403", "exposes", "a foreign Origin"),
        ("toolbox", "meta.client-info-optional", "unmeasured", "clientInfo"),
        ("toolbox", "headers.name-base64", "unmeasured", "Mcp-Name"),
        ("toolbox-sse", "tools.list-result", "breaks", "toolset does not exist"),
        ("nushell", "interop.discover-survived", "breaks", "exited"),
        ("playwright", "http.origin-403", "unmeasured", "a foreign Origin"),
        ("supergateway", "deployment.session-isolation", "exposes", "session"),
        ("zeromcp", "deployment.concurrent-sessions", "unmeasured", "connection"),
        ("tmcp", "completion.result", "degrades", "$.completion"),
        ("tmcp", "interop.json-text-is-object", "breaks", "JSON, and no object"),
    ],
)
def test_what_each_is_known_for_is_one_finding(name, probe, impact, words):
    (finding,) = (f for f in published.checked(name).findings if probe in (f.probe, *f.also))
    assert (finding.probe, finding.impact) == (probe, impact)
    assert words in f"{finding.observed} {finding.detail}"


@pytest.mark.parametrize("name", ["filesystem", "memory", "time"])
def test_a_healthy_server_has_no_violation_of_its_own(name):
    findings = published.checked(name).findings
    assert [f.probe for f in findings if f.violation == "MUST" and not f.inherited_from] == []
