"""`mcpprobe client`: running a client against the reference server."""
