"""Listing a server's skills, and reading a sample of their files and directories."""

from dataclasses import dataclass
from typing import Any

from mcpprobe.probes.kit.connection import Connection, step
from mcpprobe.probes.kit.finding import Untestable
from mcpprobe.probes.kit.registry import Where
from mcpprobe.probes.steps.listing import walk
from mcpprobe.spec.names import SKILLS_EXTENSION
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.values import Object, as_list, as_object, dig, is_integer

PAGE = "ext-skills:specification/stable/skills"
DECLARED = Where(since="2026-07-28", capability=SKILLS_EXTENSION)
MAIN = "/SKILL.md"
READ_DIRECTORY = "resources/directory/read"

_MOST_SKILLS = 10
_MOST_FILES = 5  # of each skill, and as many directories
_LARGEST_FILE = 2**18  # that is read, by its stated size


@dataclass(frozen=True)
class Skill:
    entry: Any
    reply: Exchange  # that gave the entry

    @property
    def uri(self) -> str:
        """Empty unless it has the form that a skill's must have."""
        uri = dig(self.entry, "uri")
        return uri if isinstance(uri, str) and uri.endswith(MAIN) else ""

    @property
    def root(self) -> str:
        return self.uri.removesuffix(MAIN)

    @property
    def frontmatter(self) -> Object:
        return as_object(dig(self.entry, "frontmatter"))

    @property
    def manifest(self) -> list[Object]:
        """Empty for a dynamic skill."""
        files = as_list(dig(self.entry, "resources"))
        return [file for file in files if isinstance(dig(file, "uri"), str)]

    @property
    def paths(self) -> list[str]:
        return [file["uri"] for file in self.manifest]

    def holds(self, uri: str) -> bool:
        return uri.startswith(f"{self.root}/") and ".." not in uri[len(self.root) :].split("/")

    def children(self, directory: str) -> dict[str, bool]:
        """What the manifest has directly in a directory, and whether each is one too."""
        inside = f"{directory}/"
        steps = (
            uri.removeprefix(inside).partition("/")
            for uri in self.paths
            if uri.startswith(inside) and self.holds(uri)
        )
        return {inside + name: bool(slash) for name, slash, _ in steps}


@step()
async def pages(server: Connection) -> list[Exchange]:
    return (await walk(server, "skills/list")).pages


async def listed(server: Connection) -> list[Skill]:
    every = await server.once(pages)
    skills = [Skill(entry, page) for page in every for entry in as_list(page.result.get("skills"))]
    if not skills:
        raise Untestable("skills/list gave no skill")
    return skills


async def sample(server: Connection) -> list[Skill]:
    """The first few. A web address is left alone, since a server might go and fetch it."""
    skills = (skill for skill in await listed(server) if skill.uri)
    return [s for s in skills if not s.uri.lower().startswith(("http:", "https:"))][:_MOST_SKILLS]


@step()
async def fetched(server: Connection) -> list[tuple[Skill, Exchange]]:
    return [
        (skill, await server.request("skills/get", {"uri": skill.uri}))
        for skill in await sample(server)
    ]


@step()
async def reads(server: Connection) -> dict[str, Exchange]:
    found: dict[str, Exchange] = {}
    for skill in await sample(server):
        large = {
            f["uri"]
            for f in skill.manifest
            if is_integer(f.get("size")) and f["size"] > _LARGEST_FILE
        }
        uris = dict.fromkeys(uri for uri in (skill.uri, *skill.paths) if uri not in large)
        for uri in list(filter(skill.holds, uris))[:_MOST_FILES]:
            if uri not in found:
                found[uri] = await server.request("resources/read", {"uri": uri})
    return found


@step()
async def directories(server: Connection) -> list[tuple[Skill, str, list[Exchange]]]:
    """The pages of each skill's root, and of the directories that its manifest has there."""
    if dig(server.capabilities, "extensions", SKILLS_EXTENSION, "directoryRead") is not True:
        raise Untestable("the server does not declare directoryRead")
    found = []
    for skill in await sample(server):
        inner = [uri for uri, is_directory in skill.children(skill.root).items() if is_directory]
        for uri in [skill.root, *inner][:_MOST_FILES]:
            found.append((skill, uri, (await walk(server, READ_DIRECTORY, {"uri": uri})).pages))
    return found


async def has_changed(server: Connection, skill: Skill) -> bool:
    """A skill may be edited between two requests, and then they rightly disagree."""
    now = (await server.request("skills/get", {"uri": skill.uri})).result.get("skill")
    if not isinstance(now, dict) or now == skill.entry:
        return False
    again = (await walk(server, "skills/list")).pages
    return all(skill.entry not in as_list(page.result.get("skills")) for page in again)
