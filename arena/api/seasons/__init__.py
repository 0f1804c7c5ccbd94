"""Score a live market as its prices arrive, and verify the stored periods."""
