"""Baselines for `check`: known verdicts, the tool contract, and the file that holds them."""
