"""The navigator's robot-independent inputs and outputs, and the world that it is trained in."""
