"""Which probes bear on a question."""

from mcpprobe.exam.suggest.ranking import Suggestion, relatedness, suggest

__all__ = ["Suggestion", "relatedness", "suggest"]
