"""Private. The pipeline from a plan to a recorded run, its sources, and batches of runs."""
