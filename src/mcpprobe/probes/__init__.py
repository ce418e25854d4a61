"""Private. The catalogue, in folders that follow the sections of the specification."""
