"""What servers send, as JSON Schema: our own definitions, and checks of their schemas."""
