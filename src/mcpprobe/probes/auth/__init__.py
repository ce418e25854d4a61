"""Authorization: challenges, metadata and the rules for tokens."""
