"""Questions in Markdown or plain text, among any other prose."""
