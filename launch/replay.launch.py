"""The perception nodes on a bag, on a private domain."""

from head_vision import launching


def generate_launch_description():
    return launching.replay()
