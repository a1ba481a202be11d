"""Each node's logic, free of ROS. `wiring` says how the stages connect."""
