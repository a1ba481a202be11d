"""Recordings: reading, writing and replaying them without ROS."""
