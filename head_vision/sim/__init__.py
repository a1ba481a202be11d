"""A simulated head in a room. MuJoCo does its kinematics and draws it."""
