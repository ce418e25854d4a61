"""Hosts. A server's conduct says nothing about them, so a run never tests them."""

from mcpprobe.probes.kit.registry import unobserved

UNOBSERVED = "only traffic between that host and this server could show it"

unobserved("host.claude-desktop", "The server works with Claude Desktop.")
unobserved("host.claude-code", "The server works with Claude Code.")
unobserved("host.chatgpt-connector", "The server works as a ChatGPT connector.")
unobserved("host.codex", "The server works with Codex.")
