"""Both designs of Tasks: `legacy` is that of 2025-11-25, and `ext` replaced it."""
