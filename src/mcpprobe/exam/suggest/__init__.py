"""Which probes bear on a question."""

from mcpprobe.exam.suggest.ranking import Suggestion, is_related, suggest

__all__ = ["Suggestion", "is_related", "suggest"]
