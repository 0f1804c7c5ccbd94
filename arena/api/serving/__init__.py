"""Do the work of the contest server: answer its requests and score its queue."""
