"""The suite on a real or mock head."""

from head_vision import launching


def generate_launch_description():
    return launching.robot()
