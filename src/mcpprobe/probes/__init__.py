"""Private. The catalogue: one module for each page of the specification."""
