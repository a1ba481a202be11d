import numpy as np
import pytest
from solids import box, scene_of, turned

from head_core.geometry import transform
from head_vision.runtime.tables import Tables

FLOOR = '<geom type="box" size="3 3 0.01" pos="0 0 -0.41"/>'
CARTON = box(0, 0, (0.06, 0.1, 0.12))


def add(tables, degrees, *solids, width=0.6):
    table = box(0, 0, (0.4, width, 0.02), z=-0.02) + FLOOR
    tables.add(scene_of(*solids, pose=turned(degrees), table=table), turned(degrees))


def test_a_table_has_its_own_edges_outlasts_its_objects_and_shrinks_where_it_is_gone():
    tables = Tables()
    add(tables, 0, CARTON)
    add(tables, 180)
    [top] = [each.top for each in tables.surfaces.values()]
    corners = transform(top.pose, [top.size / 2, -top.size / 2])
    assert np.abs(corners) == pytest.approx(np.array([(0.2, 0.3, 0)] * 2), abs=0.025)
    assert np.abs(corners[:, 2]).max() < 0.003
    add(tables, 90, width=0.3)
    add(tables, 270, width=0.3)
    assert tables.surfaces[1].top.size == pytest.approx((0.4, 0.3, 0), abs=0.04)
