"""What a skill's entry says, by itself and against the skill's files."""

import hashlib
import re
from collections import Counter
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from mcpprobe.probes.extensions.skills.frontmatter import disagreement
from mcpprobe.probes.extensions.skills.steps import (
    DECLARED,
    PAGE,
    Skill,
    directories,
    has_changed,
    listed,
    reads,
    sample,
)
from mcpprobe.probes.kit.answers import Answers
from mcpprobe.probes.kit.connection import Connection
from mcpprobe.probes.kit.expect import first_problem, member_problem, tally_conclusive
from mcpprobe.probes.kit.finding import Check, Finding, Untestable, check, tally
from mcpprobe.probes.kit.formats import from_base64
from mcpprobe.probes.kit.registry import MUST, SHOULD, Fix, probe
from mcpprobe.probes.steps.listing import listed_resources
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.replies import describe
from mcpprobe.wire.values import as_list, dig, is_integer

_DIGEST = re.compile(r"sha256:[0-9a-f]{64}")
_LONGEST_NAME, _LONGEST_DESCRIPTION = 64, 1024
_MOST_FILES, _MOST_BYTES = 512, 16 * 2**20


def _file_problem(file: Any) -> str | None:
    size = dig(file, "size")
    problem = first_problem(
        member_problem(file, "uri", str),
        None
        if _DIGEST.fullmatch(str(dig(file, "digest")))
        else "digest is not sha256: and 64 lower-case hex digits",
        None if is_integer(size) and size >= 0 else "size is no number of bytes",
    )
    return problem and f"in resources, {problem}"


def _shape_problem(skill: Skill) -> str | None:
    files, description = dig(skill.entry, "resources"), skill.frontmatter.get("description")
    return first_problem(
        member_problem(skill.entry, "uri", str),
        None if skill.uri else "uri does not end in /SKILL.md",
        member_problem(skill.entry, "frontmatter", dict),
        *(member_problem(skill.frontmatter, name, str) for name in ("name", "description")),
        None
        if 0 < len(str(description)) <= _LONGEST_DESCRIPTION
        else "description is not 1 to 1,024 characters",
        None if files == "dynamic" else member_problem(skill.entry, "resources", list),
        *map(_file_problem, as_list(files)),
    )


@probe(
    "skills.entry-shape",
    MUST,
    spec=f"{PAGE}#skill-entries",
    fix=Fix(
        "Give each skill the uri of its SKILL.md, frontmatter with a name and a description, and "
        'resources: "dynamic" or a uri, digest and size for each file.',
        why="A host may not load a skill whose entry lacks one of them.",
    ),
    **DECLARED,
)
async def entry_shape(server: Connection) -> Finding:
    """A skill's entry has the URI of its SKILL.md, its frontmatter, and either a digest and size
    for each file or the word dynamic."""
    skills = await listed(server)
    return tally("skill", (Check(s.reply, _shape_problem(s), dig(s.entry, "uri")) for s in skills))


def _name_problem(skill: Skill, name: str) -> str | None:
    if (
        len(name) > _LONGEST_NAME
        or name != name.lower()
        or not all(map(str.isalnum, name.split("-")))
    ):
        return "its name is not up to 64 lower-case letters and digits, with single hyphens between"
    is_last = unquote(skill.root.rpartition("/")[2]) == name
    return None if is_last else "the segment before SKILL.md is not its name"


async def _named(server: Connection) -> list[tuple[Skill, str]]:
    skills = (skill for skill in await listed(server) if skill.uri)
    return [(s, name) for s in skills if isinstance(name := s.frontmatter.get("name"), str)]


@probe(
    "skills.name",
    MUST,
    spec=f"{PAGE}#resource-mapping",
    fix=Fix(
        "Name a skill with lower-case letters, digits and single hyphens, and serve it at a URI "
        "that ends in /NAME/SKILL.md.",
        why="A host takes the name from the URI.",
    ),
    **DECLARED,
)
async def name_is_valid(server: Connection) -> Finding:
    """A skill's name follows the naming rules of Agent Skills, and is the last segment of its
    directory's URI."""
    named = await _named(server)
    return tally("skill", (Check(s.reply, _name_problem(s, name), s.uri) for s, name in named))


@probe(
    "skills.names-unique",
    SHOULD,
    spec=f"{PAGE}#names",
    fix=Fix(
        "Give each listed skill a name of its own.",
        why="A host has to invent labels to tell namesakes apart.",
    ),
    **DECLARED,
)
async def names_unique(server: Connection) -> Finding:
    """No two skills in a listing have the same name."""
    named = await _named(server)
    counts = Counter(name for _, name in named)
    return tally(
        "skill", (check(s.reply, counts[n] == 1, "its name is shared", n) for s, n in named)
    )


async def _with_manifests(server: Connection) -> list[Skill]:
    skills = await listed(server)
    return [
        skill for skill in skills if skill.uri and isinstance(dig(skill.entry, "resources"), list)
    ]


@probe(
    "skills.manifest-complete",
    MUST,
    spec=f"{PAGE}#resources",
    fix=Fix(
        "List every file of the skill's directory once in resources, SKILL.md and nested skills "
        "included, and nothing from outside it.",
        why="A host refuses to read a file that the entry does not list.",
    ),
    **DECLARED,
)
async def manifest_complete(server: Connection) -> Finding:
    """A skill's resources list each file of its directory once, and no other."""
    served = {uri for skill in await listed(server) for uri in (skill.uri, *skill.paths)}
    with suppress(Untestable):
        for *_, replies in await server.once(directories):
            children = (
                child for reply in replies for child in as_list(reply.result.get("resources"))
            )
            kinds = ((dig(child, "uri"), dig(child, "mimeType")) for child in children)
            served |= {str(uri) for uri, kind in kinds if kind not in (None, "inode/directory")}
    within: dict[str, set[str]] = {}
    for uri in served:
        for slash in re.finditer("/", uri):
            within.setdefault(uri[: slash.start()], set()).add(uri)
    checks, sampled = [], await sample(server)
    for skill in await _with_manifests(server):
        problem = first_problem(
            None if skill.uri in skill.paths else "it does not list SKILL.md",
            None if len(set(skill.paths)) == len(skill.paths) else "it lists a file twice",
            None if all(map(skill.holds, skill.paths)) else "it lists a file outside the skill",
        )
        if not problem and within[skill.root] - set(skill.paths):
            if skill in sampled and await has_changed(server, skill):
                continue
            problem = "it leaves out a file that the server has in that directory"
        checks.append(Check(skill.reply, problem, skill.uri))
    return tally("manifest", checks)


@probe(
    "skills.limits",
    SHOULD,
    spec=f"{PAGE}#limits",
    answers=Answers(
        ("skill", "how many|at most|maximum|limit"), says="512|16 MiB", never="unlimited"
    ),
    fix=Fix(
        "Keep a skill within 512 files and 16 MiB, or split it.",
        why="A host need not load a larger one.",
    ),
    **DECLARED,
)
async def limits(server: Connection) -> Finding:
    """A skill has at most 512 files and 16 MiB."""
    checks = []
    for skill in await _with_manifests(server):
        size = sum(file["size"] for file in skill.manifest if is_integer(file.get("size")))
        problem = first_problem(
            "it has over 512 files" if len(skill.manifest) > _MOST_FILES else None,
            "it has over 16 MiB" if size > _MOST_BYTES else None,
        )
        checks.append(Check(skill.reply, problem, skill.uri))
    return tally("manifest", checks)


def _content(read: Exchange) -> bytes | None:
    for item in as_list(read.result.get("contents"))[:1]:
        if isinstance(text := dig(item, "text"), str):
            return text.encode(errors="surrogatepass")
        return from_base64(dig(item, "blob"))
    return None


def _unread(read: Exchange) -> str:
    return "it was read without content" if read.is_result else f"reading it got {describe(read)}"


def _mismatch(file: Any, read: Exchange) -> str | None:
    if (data := _content(read)) is None:
        return _unread(read)
    if len(data) != file["size"]:
        return "its length in bytes is not its size"
    matches = file["digest"] == f"sha256:{hashlib.sha256(data).hexdigest()}"
    return None if matches else "its SHA-256 is not its digest"


@probe(
    "skills.digests",
    MUST,
    spec=f"{PAGE}#integrity-and-verification",
    answers=Answers(
        ("skill", "digest|integrity|verify|hash"),
        names="digest",
        says="SHA-256|sha256|size",
        never="MD5|signature",
    ),
    fix=Fix(
        "Compute digest and size from the very bytes that resources/read gives, with text as "
        'UTF-8. If those change from one read to the next, set resources to "dynamic".',
        why="A host may not use a file that does not match.",
    ),
    **DECLARED,
)
async def digests(server: Connection) -> Finding:
    """A skill's files can be read, and have the digest and size that its entry gives."""
    read, checks = await server.once(reads), []
    for skill in await sample(server):
        files = [f for f in skill.manifest if f["uri"] in read and not _file_problem(f)]
        own = [Check(read[f["uri"]], _mismatch(f, read[f["uri"]]), f["uri"]) for f in files]
        if not (any(each.problem for each in own) and await has_changed(server, skill)):
            checks += own
    return tally_conclusive("file", checks)


@probe(
    "skills.frontmatter",
    MUST,
    spec=f"{PAGE}#frontmatter",
    answers=Answers(
        ("skill|SKILL.md", "frontmatter|begin|start"),
        says="YAML|verbatim|exact|identical",
        never="TOML|summary",
    ),
    fix=Fix(
        "Begin SKILL.md with YAML frontmatter, and copy every field of it into the entry.",
        why="A host compares the two, and does not load a skill where they differ.",
    ),
    **DECLARED,
)
async def frontmatter(server: Connection) -> Finding:
    """A skill's SKILL.md begins with YAML frontmatter, of which its entry has an exact copy."""
    read, checks = await server.once(reads), []
    for skill in (skill for skill in await sample(server) if skill.uri in read):
        data = _content(reply := read[skill.uri])
        problem = _unread(reply) if data is None else disagreement(data, skill.frontmatter)
        if not (problem and await has_changed(server, skill)):
            checks.append(Check(reply, problem, skill.uri))
    return tally_conclusive("SKILL.md file", checks)


@probe(
    "skills.resource-metadata",
    SHOULD,
    spec=f"{PAGE}#resource-metadata",
    answers=Answers(
        ("SKILL.md", "MIME|media type"), names="text/markdown", never="text/plain|application/json"
    ),
    fix=Fix(
        "Serve SKILL.md as text/markdown, and list it under the skill's name and description.",
        why="A host without the extension shows the skill as that resource.",
    ),
    **DECLARED,
)
async def resource_metadata(server: Connection) -> Finding:
    """As a resource, a SKILL.md is text/markdown, and has the skill's name and description."""
    skills = {skill.uri: skill for skill in await listed(server) if skill.uri}
    described: list[tuple[str, Any, Exchange, tuple[str, ...]]] = [
        (uri, item, read, ())
        for uri, read in (await server.once(reads)).items()
        for item in as_list(read.result.get("contents"))[:1]
    ]
    with suppress(Untestable):
        entries = (await server.once(listed_resources)).objects()
        described += [(str(e.get("uri")), e, page, ("name", "description")) for e, page in entries]
    checks = []
    for uri, resource, reply, copied in (each for each in described if each[0] in skills):
        is_markdown = str(dig(resource, "mimeType")).partition(";")[0].strip() == "text/markdown"
        wrong = (name for name in copied if resource.get(name) != skills[uri].frontmatter.get(name))
        problem = first_problem(
            None if is_markdown else "its mimeType is not text/markdown",
            *(f"its {name} is not the skill's" for name in wrong),
        )
        checks.append(Check(reply, problem, uri))
    return tally("SKILL.md resource", checks)
