"""The suite on a simulated head, on a private domain."""

from head_vision import launching


def generate_launch_description():
    return launching.sim()
