"""Results over time: what is latest, what changed, and how two targets or runs differ."""
