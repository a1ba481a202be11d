"""The Python that built the workspace. It has our libraries, and the system's, which runs `ros2`, has not."""

import sys
import sysconfig
from pathlib import Path


def executable() -> Path:
    from ament_index_python.packages import get_package_prefix

    script = Path(get_package_prefix("head_vision"), "lib/head_vision/head-vision")
    return Path(script.read_text().partition("\n")[0].removeprefix("#!").strip())


def use_its_libraries() -> None:
    """In this process alone. They go before the system's, whose pydantic is too old."""
    prefix = executable().parent.parent
    if (prefix / "pyvenv.cfg").is_file():
        libraries = sysconfig.get_path("purelib", "venv", {"base": str(prefix)})
        if libraries not in sys.path:
            system = (index for index, path in enumerate(sys.path) if path.startswith(sys.prefix))
            sys.path.insert(next(system, 0), libraries)
