"""What probes are made of: the connection, findings, expectations and the registry."""
