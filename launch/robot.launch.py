"""The suite on a real or mock head."""

from head_vision.bringup import interpreter


def generate_launch_description():
    interpreter.use_its_libraries()
    from head_vision.bringup import launch_files

    return launch_files.robot()
