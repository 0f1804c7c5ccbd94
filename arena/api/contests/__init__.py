"""Set up and administer a contest: its files, participants, versions and grades."""
