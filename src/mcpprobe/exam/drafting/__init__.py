"""Writing new questions from evidence."""
