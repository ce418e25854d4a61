"""Writes the files that are derived from the code. A test fails when one is stale."""

import json
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from command_reference import command_page
from trace_spec import trace_page

from mcpprobe.evidence.schemas import published
from mcpprobe.probes.catalogue import catalogue
from mcpprobe.report.catalogue import revision_span
from mcpprobe.targets.options import OPTIONS

DOCS = Path(__file__).resolve().parents[1] / "docs"

_KEYWORDS = '''\
"""The keywords of `probe`. `make generated` writes this file from `targets/options.py`."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, Literal, TypedDict


class Keywords(TypedDict, total=False):
    """Each means what the same key does in mcpprobe.toml."""

'''

_INTRODUCTION = """\
# The catalogue

The {count} probes, as `mcpprobe probes` lists them. `make generated` writes this page from the
code. Each id links to the specification in the probe's newest revision; a record links to its own.

| Needs | The probe is `NOT_TESTED` unless |
|---|---|
| declares X | the server declares that capability. |
| call | you name a tool with `--call`, or the target is a fixture. |
| fixture | the target is a fixture, or the traffic shows it, as after a `--call`. |
| auth | the server asks for credentials. |
| token | you give the token that it takes, or the target is `fixture:oauth`. |
| steps, explore | you give [steps or tools to explore](tools.md). Without them it has no record. |
| scenario:X | `client` plays that [scenario](clients.md#scenarios), or a tap's traffic shows it. |

[Verdicts](verdicts.md) says how replies are judged.
[Coverage](coverage.md) says what has no probe."""


def generated() -> dict[Path, str]:
    schemas = {
        DOCS / "schemas" / f"{name}.schema.json": json.dumps(schema, indent=2) + "\n"
        for name, schema in published().items()
    }
    keywords = {DOCS.parent / "src/mcpprobe/keywords.py": api_keywords()}
    pages = {
        "catalogue.md": catalogue_page(),
        "commands.md": command_page(),
        "coverage.md": trace_page(),
    }
    return (
        schemas | keywords | {DOCS / name: "\n".join(page) + "\n" for name, page in pages.items()}
    )


def api_keywords() -> str:
    """A type checker can read only a class that is written out."""
    return _KEYWORDS + "".join(f"    {o.key}: {o.kind.keyword_type}\n" for o in OPTIONS)


def catalogue_page() -> Iterator[str]:
    yield _INTRODUCTION.format(count=len(catalogue()))
    families = sorted(catalogue().values(), key=lambda probe: probe.id.partition(".")[0])
    for family, probes in groupby(families, lambda probe: probe.id.partition(".")[0]):
        yield f"\n## {family}\n"
        yield "| Probe | Level | Revisions | Transports | Needs | Claim |"
        yield "|---|---|---|---|---|---|"
        for probe in probes:
            name = f"[`{probe.id}`]({probe.spec_url()})" if probe.section else f"`{probe.id}`"
            needs = probe.prerequisite.replace("capability:", "declares ").replace("none", "")
            where = [revision_span(probe), ", ".join(probe.transports)]
            yield f"| {' | '.join([name, probe.level, *where, needs, probe.claim])} |"


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text, encoding="utf-8")
