"""The application: stages, ROS 2 nodes, the simulator, reports and the command line."""
