"""A node warms its kernels before its first frame, which replay does not."""

import numpy as np

from active_seg.stereo import row_offsets
from head_vision.runtime import warmup


def test_stereo_loads_the_kernel_that_grey_images_with_offset_rows_need():
    warmup.stereo(dense=False)
    loaded = list(row_offsets._move_rows.signatures)
    row_offsets.move_rows(np.zeros((48, 64), np.uint8), np.zeros((48, 1)))
    assert row_offsets._move_rows.signatures == loaded
