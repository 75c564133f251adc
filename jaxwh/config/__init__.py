"""Define a run's settings, parse them, and resolve them by the precedence of their sources."""
