"""Comparing the YAML at the head of a SKILL.md with its copy in JSON."""

import re
from contextlib import suppress
from datetime import date
from typing import Any

from mcpprobe.probes.kit.finding import Untestable
from mcpprobe.wire.values import Object

_FRONTMATTER = re.compile(r"\ufeff?---[ \t]*\r?\n(.*?)^---[ \t]*\r?$", re.DOTALL | re.MULTILINE)
_LONGEST = 2**16  # characters; the parser is slow


def disagreement(skill_md: bytes, copy: Object) -> str | None:
    import yaml  # slow to import, and few servers have skills

    found = _FRONTMATTER.match(skill_md.decode(errors="replace"))
    if not found:
        return "it does not begin with frontmatter"
    if len(found[1]) > _LONGEST:
        raise Untestable("a SKILL.md has more than 64 KiB of frontmatter")
    try:
        # Scalars stay text, since versions of YAML disagree on what `no`, `010` or a date is.
        written = yaml.load(found[1], yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError):
        return "its frontmatter is not YAML"
    return None if _agrees(written, copy) else "its frontmatter differs from the entry's"


def _agrees(written: Any, copy: Any) -> bool:
    if isinstance(copy, dict):
        if not isinstance(written, dict):
            return False
        merges = "<<" in written  # which only some parsers expand
        shared = written.keys() & copy.keys()
        same_keys = merges or written.keys() == copy.keys()
        return same_keys and all(_agrees(written[key], copy[key]) for key in shared)
    if isinstance(copy, list):
        same_length = isinstance(written, list) and len(written) == len(copy)
        return same_length and all(map(_agrees, written, copy))
    return isinstance(written, str) and (written == copy or _may_mean(written, copy))


def _may_mean(text: str, value: Any) -> bool:
    """Whether some version of YAML reads the scalar as this value."""
    import yaml

    with suppress(ValueError):
        if type(value) in (int, float) and float(text) == value:
            return True
    with suppress(yaml.YAMLError, ValueError, RecursionError):
        read = yaml.safe_load(text)
        if isinstance(read, date):  # JSON has no dates, and each library writes them its own way
            return isinstance(value, str) and value.startswith(text[:10])
        return not isinstance(value, str) and type(read) is type(value) and read == value
    return False
