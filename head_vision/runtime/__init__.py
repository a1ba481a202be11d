"""What runs a stage, with or without ROS: typed messages and topics, the host, and the in-process bus."""
