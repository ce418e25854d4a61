"""Reads the English of a question, and matches it with the rules that probes declare."""
