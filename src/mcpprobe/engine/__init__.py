"""Private. Connections, prerequisites, scheduling and retries."""
