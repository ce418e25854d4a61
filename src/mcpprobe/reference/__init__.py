"""Private. The fixture server and its faults. It shares no code with the prober."""
