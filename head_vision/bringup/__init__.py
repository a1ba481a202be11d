"""Starts the suite: which nodes a head needs, the launch files, and ros2_control."""
