"""`mcpprobe tap`: a relay between a host and a server, and a second process that records."""
