"""Users' floor plans: reading them, and working out where the robot and the traffic can go."""
