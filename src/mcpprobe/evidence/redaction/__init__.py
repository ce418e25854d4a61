"""Removes credentials, session ids and user content from all that is shown or stored."""
