"""The tap as the source of a run."""
