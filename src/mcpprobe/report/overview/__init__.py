"""`mcpprobe report`: the latest results of many targets, as HTML, Markdown, CSV or JSON."""
