"""Load the runs of a database, and verify them by recomputation."""
