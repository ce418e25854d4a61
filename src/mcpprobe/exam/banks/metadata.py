"""The revision that a bank says it teaches."""

import re

from mcpprobe.exam.banks.keys import RawQuestion
from mcpprobe.exam.banks.source import BankText
from mcpprobe.spec.revisions import TRACKED

_DATE = r"\d{4}-\d\d-\d\d(?!\d)"
_OF_MCP = r"(?:mcp|protocol|spec(?:ification)?)"
# `"protocolVersion": "…"`, `mcp_revision: …`, `**Spec version:** …`, `// revision: …`
_FIELD = re.compile(
    rf"""(?:^|[{{,])[\s>#/*_"'<!-]*+(?:(?:target|exam)[ _-]?)?(?:({_OF_MCP}[ _-]?){{0,2}})"""
    rf"""(revision|version|baseline|)[*_"'`]*+[ \t]*+[:=][\s*_"'`\[]*+(?:MCP )?({_DATE})""",
    re.I | re.M,
)
_TITLE = re.compile(r"""^(?:# |[ \t{]*+["']?title["']?:)([^\r\n]*)""", re.M)


def stated_revision(source: BankText, entries: list[RawQuestion]) -> str | None:
    """From a field outside every question, else the title. Several revisions are none."""
    edges = [0, *(at for entry in entries for at in (entry.start, entry.end)), len(source.text)]
    outside = "\n".join(source.text[a:b] for a, b in zip(edges[::2], edges[1::2], strict=True))
    outside = outside.replace("\r", "\n")
    found = {
        date
        for of_mcp, name, date in _FIELD.findall(outside)
        if of_mcp or (name and date in TRACKED)  # a bare `version` may date the bank itself
    }
    if not found and (title := _TITLE.search(outside)):
        found = set(re.findall(_DATE, title[1])) & set(TRACKED)
    return found.pop() if len(found) == 1 else None
