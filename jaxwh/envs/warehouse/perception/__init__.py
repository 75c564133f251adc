"""What the navigator and the protective stop infer from a sequence of scans and velocities."""
