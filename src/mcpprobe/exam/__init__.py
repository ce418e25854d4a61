"""Private. Question banks, citations and checks. It reads only evidence and the catalogue."""
