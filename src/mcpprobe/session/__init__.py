"""Private. Sessions with a server: handshakes, retries, pacing and clean-up."""
