"""Training runs and their folders, for any learner and any env."""
