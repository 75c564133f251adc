"""The navigator's inputs and outputs, which suit any robot, and the world that it is trained in."""
