"""Finding stored targets by what the user typed."""

import re

from mcpprobe.evidence.history.timeline import Timeline
from mcpprobe.evidence.root import Root
from mcpprobe.targets.target import parse_target


def timeline_of(root: Root) -> Timeline:
    return Timeline(root, _stored_name)


def _stored_name(typed: str) -> str:
    """A URL may be typed as it was given to `run`, credentials and all."""
    is_url = re.match(r"https?://", typed) and "[redacted]" not in typed
    is_pattern = re.fullmatch(r"[^@?]*\*[^@?]*", typed)
    return parse_target(typed).name if is_url and not is_pattern else typed
