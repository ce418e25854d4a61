"""A server as the source of a run."""
