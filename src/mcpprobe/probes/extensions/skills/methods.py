"""The declaration of the Skills extension, and its three methods."""

from mcpprobe.probes.extensions.skills.steps import (
    DECLARED,
    MAIN,
    PAGE,
    READ_DIRECTORY,
    Skill,
    directories,
    fetched,
    has_changed,
    pages,
    sample,
)
from mcpprobe.probes.kit import expect
from mcpprobe.probes.kit.answers import Answers
from mcpprobe.probes.kit.connection import Connection
from mcpprobe.probes.kit.expect import first_problem, member_problem, tally_conclusive
from mcpprobe.probes.kit.finding import Check, Finding, Untestable, combine, supported, violated
from mcpprobe.probes.kit.registry import MUST, Fix, probe
from mcpprobe.spec.names import INVALID_PARAMS, SKILLS_EXTENSION
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.replies import describe
from mcpprobe.wire.values import as_list, declares, dig, is_integer

_ABSENT = "mcpprobe-no-such-skill"
_DIRECTORY_TYPE = "inode/directory"


@probe(
    "skills.declaration",
    MUST,
    spec=f"{PAGE}#capability-negotiation",
    answers=Answers(
        ("skills", "capability|declare|advertise"),
        names="io.modelcontextprotocol/skills|directoryRead",
        says="resources",
    ),
    fix=Fix(
        "Declare resources beside the extension, and give the extension an object in which "
        "directoryRead, if present, is true or false.",
        why="A host reads a skill's files as resources, and only where those are declared.",
    ),
    **DECLARED,
)
async def declaration(server: Connection) -> Finding:
    """A server that declares the Skills extension declares resources too, and its directoryRead
    is a boolean."""
    extensions = server.capabilities["extensions"]
    problem = first_problem(
        member_problem(extensions, SKILLS_EXTENSION, dict),
        member_problem(extensions[SKILLS_EXTENSION], "directoryRead", bool, optional=True),
        None if declares(server.capabilities, "resources") else "resources is not declared",
    )
    return (violated if problem else supported)(problem or "both are declared", server.opening)


def _result_problem(reply: Exchange, member: str, kind: type) -> str | None:
    if not reply.is_result:
        return f"it got {describe(reply)}"
    ttl, scope = reply.result.get("ttlMs"), reply.result.get("cacheScope")
    return first_problem(
        member_problem(reply.result, member, kind),
        None if is_integer(ttl) and ttl >= 0 else "it has no ttlMs of zero or more",
        None if scope in ("public", "private") else "it has no cacheScope of public or private",
    )


@probe(
    "skills.list-result",
    MUST,
    spec=f"{PAGE}#listing-skills",
    answers=Answers(("skills", "discover|list|enumerate"), names="skills/list"),
    fix=Fix(
        "Answer skills/list with a skills array, ttlMs and cacheScope on every page.",
        why="A host builds its list of skills from it.",
    ),
    **DECLARED,
)
async def list_result(server: Connection) -> Finding:
    """`skills/list` gives an array of skills, with ttlMs and cacheScope."""
    checks = [
        Check(page, _result_problem(page, "skills", list)) for page in await server.once(pages)
    ]
    return tally_conclusive("page", checks)


def _differs(listed: Skill, got: Skill) -> str | None:
    def files(skill: Skill) -> object:
        manifest = {file["uri"]: (file.get("digest"), file.get("size")) for file in skill.manifest}
        return manifest or dig(skill.entry, "resources")

    compared = {
        "uri": got.uri == listed.uri,
        "frontmatter": got.frontmatter == listed.frontmatter,
        "resources": files(got) == files(listed),
    }
    return first_problem(
        *(f"its {name} is not as listed" for name, same in compared.items() if not same)
    )


@probe(
    "skills.get-result",
    MUST,
    spec=f"{PAGE}#getting-a-skill",
    answers=Answers(("skill", "one skill|single skill|by URI|its entry"), names="skills/get"),
    fix=Fix(
        "Answer skills/get with the skill's entry under skill, as skills/list has it, and with "
        "ttlMs and cacheScope.",
        why="A host confirms a skill, and refreshes its digests, by this method.",
    ),
    **DECLARED,
)
async def get_result(server: Connection) -> Finding:
    """`skills/get` gives the entry of a listed skill, with ttlMs and cacheScope and no cursor."""
    checks = []
    for skill, reply in await server.once(fetched):
        problem = first_problem(
            _result_problem(reply, "skill", dict),
            "it has a nextCursor" if "nextCursor" in reply.result else None,
        )
        differs = not problem and _differs(skill, Skill(reply.result["skill"], reply))
        if not (differs and await has_changed(server, skill)):
            checks.append(Check(reply, problem or differs or None, skill.uri))
    return tally_conclusive("skill", checks)


@probe(
    "skills.get-unknown",
    MUST,
    spec=f"{PAGE}#error-handling",
    answers=Answers(unknown="skill", codes=(INVALID_PARAMS,)),
    fix=Fix(
        "Answer skills/get with error -32602 when the URI is not that of a skill's SKILL.md.",
        why="That is how a host learns that a URI is no skill.",
    ),
    **DECLARED,
)
async def get_unknown(server: Connection) -> Finding:
    """`skills/get` for a skill that the server does not have gets error -32602."""
    try:
        known = await server.once(fetched)
    except Untestable:
        known = []  # a server need not list its skills
    if known and not any(reply.is_result for _, reply in known):
        raise Untestable("skills/get fails for the listed skills too; see skills.get-result")
    beside = known[0][0].root.rpartition("/")[0] if known else "skill:/"
    reply = await server.request("skills/get", {"uri": f"{beside}/{_ABSENT}{MAIN}"}, provokes=True)
    if not known and reply.is_result and dig(reply.result, "skill", "resources") == "dynamic":
        raise Untestable("the server lists no skill, and generates one for any name")
    return expect.error(reply, INVALID_PARAMS)


def _directory_problem(skill: Skill, uri: str, replies: list[Exchange]) -> str | None:
    if not replies[-1].is_result:
        return f"it got {describe(replies[-1])}"
    children = [child for reply in replies for child in as_list(reply.result.get("resources"))]
    if problem := first_problem(
        *(member_problem(reply.result, "resources", list) for reply in replies),
        *(member_problem(child, name, str) for child in children for name in ("uri", "name")),
    ):
        return problem
    found = {child["uri"]: child.get("mimeType") == _DIRECTORY_TYPE for child in children}
    if any(child.rpartition("/")[0] != uri for child in found):
        return "it lists something that is no direct child, or ends in a slash"
    expected = skill.children(uri) or {skill.uri: False}
    if expected.keys() - found.keys():
        return "a child is missing"
    if any(found[child] != is_directory for child, is_directory in expected.items()):
        return f"the mimeType {_DIRECTORY_TYPE} is not on just the directories"
    return None


@probe(
    "skills.directory-read",
    MUST,
    spec=f"{PAGE}#reading-directories",
    answers=Answers(
        ("skill|resources/directory/read", "directory|folder", "list|children|contents"),
        names="resources/directory/read|directoryRead",
        says="direct children",
        never="recursive",
    ),
    fix=Fix(
        "Answer resources/directory/read for every directory of a skill with its direct children, "
        "and give subdirectories the mimeType inode/directory. Or do not declare directoryRead.",
        why="A host finds the files of a dynamic skill in no other way.",
    ),
    **DECLARED,
)
async def directory_read(server: Connection) -> Finding:
    """Where directoryRead is declared, `resources/directory/read` lists the direct children of a
    skill's directory, and marks those that are directories."""
    checks = []
    for skill, uri, replies in await server.once(directories):
        problem = _directory_problem(skill, uri, replies)
        if not (problem and await has_changed(server, skill)):
            checks.append(Check(replies[-1], problem, uri))
    return tally_conclusive("directory", checks)


@probe(
    "skills.directory-invalid",
    MUST,
    spec=f"{PAGE}#error-handling",
    answers=Answers(
        "resources/directory/read",
        unknown="directory",
        invalid="directory",
        codes=(INVALID_PARAMS,),
    ),
    fix=Fix(
        "Answer resources/directory/read with error -32602 for a file or an unknown URI.",
        why="An empty list would mean an empty directory.",
    ),
    **DECLARED,
)
async def directory_invalid(server: Connection) -> Finding:
    """`resources/directory/read` of a file, or of nothing, gets error -32602."""
    if not any(replies[0].is_result for *_, replies in await server.once(directories)):
        raise Untestable("no directory could be read; see skills.directory-read")
    skill = (await sample(server))[0]
    wrong = {"a file": skill.uri, "nothing": f"{skill.root}/{_ABSENT}"}
    replies = {
        label: await server.request(READ_DIRECTORY, {"uri": uri}, provokes=True)
        for label, uri in wrong.items()
    }
    return combine({label: expect.error(reply, INVALID_PARAMS) for label, reply in replies.items()})
