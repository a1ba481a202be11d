"""One file for each node, named after it. None imports ROS."""
