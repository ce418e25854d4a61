"""The base protocol: messages, versions, the lifecycle and the patterns of exchange."""
