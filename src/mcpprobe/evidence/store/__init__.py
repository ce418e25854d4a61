"""Run files and the matrix on disk: writing, reading and compacting them."""
