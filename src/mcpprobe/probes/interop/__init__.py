"""Behaviour that the specification allows, and that still costs a client tools or calls."""
