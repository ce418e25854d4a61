"""A client as the source of a run."""
