"""The parts of ros2_controller.py. Keep this folder beside that file.

Times are in seconds. Points in the plane are complex numbers, x + iy, so multiplying by exp(i yaw)
rotates them.
"""
