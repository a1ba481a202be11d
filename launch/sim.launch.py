"""The suite on a simulated head, on a private domain."""

from head_vision.bringup import interpreter


def generate_launch_description():
    interpreter.use_its_libraries()
    from head_vision.bringup import launch_files

    return launch_files.sim()
