"""`server/discover`."""

from mcpprobe.probes.kit import expect
from mcpprobe.probes.kit.answers import Answers
from mcpprobe.probes.kit.connection import Connection
from mcpprobe.probes.kit.expect import member_problem
from mcpprobe.probes.kit.finding import Finding, absent, supported, verdict, violated
from mcpprobe.probes.kit.registry import MAY, MUST, Fix, probe
from mcpprobe.probes.steps.opening import require_discovery
from mcpprobe.wire.values import Object, is_strings, version_in

_RESULT = "server/discover#discoverresult"


@probe(
    "discover.implemented",
    MUST,
    spec="server/discover",
    since="2026-07-28",
    quick=True,
    answers=Answers(
        (
            "server/discover|supported versions|which versions",
            "implement|mandatory|optional|required|learn|up front",
        ),
        names="server/discover",
        says="servers must|server must",
        never="initialize|clients must",
    ),
    fix=Fix(
        "Handle server/discover, and return supportedVersions and capabilities.",
        why="It replaces initialize as the way to learn what a server offers.",
    ),
)
async def implemented(server: Connection) -> Finding:
    """`server/discover` is answered with a result."""
    return expect.result(server.opening)


@probe(
    "discover.supported-versions",
    MUST,
    spec=_RESULT,
    since="2026-07-28",
    answers=Answers(
        ("server/discover|discovery result", "version"),
        names="supportedVersions",
        never="protocolVersion",
    ),
    members=("supportedVersions",),
    fix=Fix(
        "Return supportedVersions from server/discover as an array of strings that has every "
        "version you serve.",
        why="The client picks its version from that list.",
    ),
)
async def supported_versions(server: Connection) -> Finding:
    """The discovery result has supportedVersions, strings that include the version it served."""
    result = _opening_result(server)
    if problem := member_problem(result, "supportedVersions", list):
        return violated(problem, server.opening)
    versions = result["supportedVersions"]
    if not is_strings(versions):
        return violated("supportedVersions has an entry that is not a string", server.opening)
    listed = server.revision in versions
    observed = f"supportedVersions {'lists' if listed else 'lacks'} {server.revision}"
    dates = list(filter(None, map(version_in, versions[:20])))
    return verdict(listed, observed, server.opening).noting(supported_versions=dates)


@probe(
    "discover.capabilities",
    MUST,
    spec=_RESULT,
    since="2026-07-28",
    answers=Answers(
        "server/discover|discovery result|learn capabilities|find capabilities",
        names="capabilities|server/discover|supportedVersions",
    ),
    members=("capabilities",),
    fix=Fix(
        "Add a capabilities object to the result of server/discover, with a key for each "
        "feature that you offer.",
        why="The client learns from it which lists to ask for.",
    ),
)
async def capabilities(server: Connection) -> Finding:
    """The discovery result has a capabilities object."""
    problem = member_problem(_opening_result(server), "capabilities", dict)
    return verdict(not problem, problem or "capabilities is an object", server.opening)


@probe(
    "discover.instructions",
    MAY,
    version=2,
    spec=_RESULT,
    answers=Answers(("guidance|instructions", "server", "model|LLM"), names="instructions"),
)
async def instructions(server: Connection) -> Finding:
    """The discovery or `initialize` result carries instructions for the model."""
    if problem := member_problem(_opening_result(server), "instructions", str):
        return absent(problem, server.opening)
    if not server.opening.result["instructions"].strip():
        return absent("instructions is empty", server.opening)
    return supported("instructions is a string", server.opening)


def _opening_result(server: Connection) -> Object:
    require_discovery(server)
    return server.opening.result
