"""True masks in a folder, matched to a recording's frames."""

from pathlib import Path

import numpy as np

from head_core.errors import InputError
from head_vision import files

STAMP_DIGITS = 10


class Masks:
    """Either one for each frame, in natural order, or any number named by their frame's stamp in
    nanoseconds."""

    def __init__(self, folder: Path, frames: int, has_stamps: bool = True) -> None:
        self._paths = files.image_files(folder)
        stamped = has_stamps and all(
            path.stem.isdigit() and len(path.stem) >= STAMP_DIGITS for path in self._paths
        )
        self._by_stamp = {int(path.stem): path for path in self._paths} if stamped else {}
        if not stamped and len(self._paths) != frames:
            raise InputError(
                f"{folder} has {len(self._paths)} masks for {frames} frames; give one for each, or "
                "name them by stamp in nanoseconds"
            )

    def __len__(self) -> int:
        return len(self._paths)

    def labels(self, index: int, stamp: int) -> np.ndarray | None:
        path = self._by_stamp.get(stamp) if self._by_stamp else self._paths[index]
        return files.read_labels(path) if path else None
