"""Which probes bear on a question."""

from mcpprobe.exam.suggest.ranking import Suggestion, suggest

__all__ = ["Suggestion", "suggest"]
