"""What a server owes to stdio, Streamable HTTP and HTTP+SSE."""
