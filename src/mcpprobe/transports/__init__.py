"""Private. stdio, Streamable HTTP and HTTP+SSE."""
