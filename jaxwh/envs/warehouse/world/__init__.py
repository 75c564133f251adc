"""The bodies and their motion: any number of robots, the traffic, and contact."""
