"""Watching traffic that others send: a client against scenarios, and the tap."""
