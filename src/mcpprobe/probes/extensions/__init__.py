"""MCP Apps and Tasks, whose records have the scope `extension`."""
