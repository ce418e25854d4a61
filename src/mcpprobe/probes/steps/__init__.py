"""Requests that the probes of several pages share. No probe is defined here."""
