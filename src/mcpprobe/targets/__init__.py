"""Private. What the user asked to probe."""
