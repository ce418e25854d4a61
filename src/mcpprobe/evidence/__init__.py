"""Private. Records, redaction, run files, verification and the matrix."""
