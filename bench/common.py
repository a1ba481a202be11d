"""Clocks, tables and inputs that the benchmarks share."""

import os
import subprocess
import sys
import time
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from active_seg import StereoRig
from head_core import Head
from head_core.gaze import look_at
from head_vision.sim.scene import with_image_size
from head_vision.sim.settings import SceneSettings
from head_vision.sim.world import World

SCRATCH = TemporaryDirectory(prefix="bench_")
SEED = 500  # and up: scenes that nothing was fitted or tuned on


def table(title, heading, rows):
    print(f"\n{title}\n\n| {' | '.join(heading)} |\n|{'---|' * len(heading)}")
    for row in rows:
        print(f"| {' | '.join(map(_cell, row))} |", flush=True)


def _cell(value):
    return f"{value:{'.3g' if value < 100 else '.0f'}}" if isinstance(value, float) else str(value)


def milliseconds(call, inputs, average=np.median):
    """The average wall time over the inputs, after a first call."""
    call(inputs[0])
    times = []
    for each in inputs:
        start = time.perf_counter()
        call(each)
        times.append(time.perf_counter() - start)
    return 1e3 * float(average(times))


def measured(*arguments, **environment):
    """Seconds, peak megabytes and output of a new Python process."""
    # A child inherits its parent's peak, so a small process in between starts and measures it.
    starter = (
        "import resource, subprocess, sys, time; start = time.perf_counter(); "
        "subprocess.run(sys.argv[1:], check=True);"
        "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)"
    )
    command = [sys.executable, "-c", starter, sys.executable, *map(str, arguments)]
    *output, last = subprocess.run(
        command, env=os.environ | environment, stdout=subprocess.PIPE, text=True, check=True
    ).stdout.splitlines()
    return *map(float, last.split()), "\n".join(output)


def head_vision(*arguments):
    return measured("-m", "head_vision", *arguments)


def scratch(name):
    return Path(SCRATCH.name, name)


def resized_head(name, width, height):
    return with_image_size(Head.load(name), width, height)


@cache
def tabletop(width, height):
    """A rectified pair of the simulated Armar III, fixated on an object."""
    head = resized_head("armar3", width, height)
    with World(head, SceneSettings(seed=SEED)) as world:
        world.set(joints := look_at(head, world.things()[0].pose[:3, 3], dict.fromkeys(head.joints, 0.0)))
        camera = world.cameras["foveal_left_optical"]
        images = [world.look(f"foveal_{side}_optical")[0] for side in ("left", "right")]
    return StereoRig(camera, camera, head, rig="foveal").rectify(*images, joints)


def retakes(image, count):
    """With fresh noise, so that no call repeats an input."""
    return [
        cv2.add(image, np.random.default_rng(seed).integers(0, 2, image.shape, np.uint8))
        for seed in range(count)
    ]


@cache
def recording(seconds, rate=30):
    """A 640×480 stereo bag, and a store of its room."""
    bag, store = scratch(f"bag_{seconds}_{rate}"), scratch(f"room_{seconds}_{rate}.db")
    head_vision(
        "simulate", bag, "--seed", SEED, "--seconds", seconds, "--store", store, "--set", f"frame_rate={rate}"
    )
    return bag, store
