"""`train` and `sweep`: the run loop, with its progress, plots and scores."""
