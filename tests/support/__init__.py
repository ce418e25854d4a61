"""What the tests share: running mcpprobe, and small servers to run it against."""
