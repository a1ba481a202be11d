"""The demo's plan, checked on what MuJoCo's cameras then see."""

from dataclasses import replace

import numpy as np
import pytest

from head_core import Head
from head_core.geometry import rigid
from head_vision.demo.plan import plan_for
from head_vision.runtime.parameters import nest
from head_vision.sim.scene import with_image_size
from head_vision.sim.settings import SceneSettings
from head_vision.sim.world import World


def tall_head(lowest_tilt=-1.0):
    """Its cameras are 1.3 m above its base, its tilt is positive up, and its pan is narrow."""
    head = with_image_size(Head.load("rgbd"), 160, 120)
    changes = {
        "pan": {"origin": rigid(position=(0, 0, 1.2)), "lower": -0.5, "upper": 0.5},
        "tilt": {"axis": -head.joints["tilt"].axis, "lower": lowest_tilt},
    }
    chain = head.chain(head.rig().left)
    return Head(head.profile, [replace(joint, **changes.get(joint.name, {})) for joint in chain])


def test_the_room_and_the_moves_are_fitted_to_the_head():
    head = tall_head()
    plan = plan_for(head)
    with World(head, SceneSettings.parse(nest(plan.scene)["scene"] | {"objects": 5})) as world:
        world.set(dict(zip(plan.table_view.name, plan.table_view.position, strict=True)))
        assert {thing.label for thing in world.things()} <= set(np.unique(world.labels("camera_optical")))
        world.set({"pan": plan.sweep.lower[0], "tilt": plan.sweep.lower[1]})
        x, y, z = world.pose("camera_optical")[:3, 2]
        assert (np.arctan2(y, x), np.arcsin(z)) == pytest.approx((-0.48, -0.3), abs=1e-3)
        assert 1.2 < world.data.cam_xpos[0, 2] < 1.75


def test_a_job_that_a_head_cannot_do_is_skipped_with_the_reason():
    assert not plan_for(Head.load("bisight")).skipped
    assert "absolute" in plan_for(Head.load("rgbd")).skipped["homing"]
    assert "within its limits" in plan_for(tall_head(lowest_tilt=-0.2)).skipped["objects"]
    skipped = plan_for(Head.load("pan_tilt")).skipped
    assert "fixed_base" in skipped["homing"] and "no depth" in skipped["objects"]
