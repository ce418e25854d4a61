"""Private. What the specification defines: revisions, levels, codes and keys."""
