"""Random mixtures of goals and faults, judged on the simulated motors' true angles."""

from dataclasses import dataclass

import numpy as np
import pytest
from head_bench import Bench, variant
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test
from requests_by_name import send

from head_vision.runtime import convert
from head_vision.runtime.bus import TICK

STOPS_WITHIN = 0.7  # seconds: the braking, and the motors' lag after it
STILL = 2e-4  # radians in a tick
shares = st.floats(0, 1)
durations = st.sampled_from([0.02, 0.06, 0.1, 0.2, 0.3, 0.46, 0.7, 1.5])
counters = st.sampled_from(["pan", "tilt"])


@dataclass
class Goal:
    call: object
    targets: dict | None  # the true angles that it asks for; None: any
    live_until: float = np.inf


class HeadUnderFaults(RuleBasedStateMachine):
    def __init__(self, head):
        super().__init__()
        self.bench = bench = Bench(head)
        self.names = bench.head.profile.joints
        joints = [bench.head.joints[name] for name in self.names]
        self.lower, self.upper, self.speeds = np.transpose([(j.lower, j.upper, j.speed) for j in joints])
        self.goals, self.faults_end, self.truth = [], {}, {}
        self.last_step, self.supervised_at, self.reported_at = np.zeros(len(joints)), 0.0, bench.bus.time
        bench.bus.listen("/head/joint_states", self.check_homed_angles)

    @initialize(latency=st.integers(0, 2), homed=st.sampled_from([True, True, False]))
    def power_up(self, latency, homed):
        self.bench.latency = latency
        if homed:
            self.set_offset(0.1)

    @rule(places=st.tuples(shares, shares, shares), speed=st.sampled_from([0, 0.3, 1, 1e-12]), then=durations)
    def move(self, places, speed, then):
        angles = self.lower[:3] + np.array(places) * (self.upper - self.lower)[:3]
        targets = dict(zip(self.names[:3], angles, strict=True))
        self.send("move", targets, name=list(targets), position=list(angles), speed=speed)
        self.wait(then)

    @rule(name=counters, then=durations)
    def jog_inwards(self, name, then):
        """Before homing nobody knows the limits, and the user watches them."""
        true = self.bench.motors.true[name]
        self.send("move", None, name=[name], position=[-0.1 * np.sign(true)], relative=True)
        self.wait(then)

    @rule(y=st.floats(-2, 2), z=st.floats(-1, 1), then=durations)
    def fixate(self, y, z, then):
        self.send("fixate", None, target={"point": {"x": 0.6, "y": y, "z": z}})
        self.wait(then)

    @rule(then=durations)
    def claim(self, then):
        self.send("claim", {})
        self.wait(then)

    @rule(then=durations)
    def cancel(self, then):
        for goal in self.goals:
            if not goal.call.result:
                goal.call.cancel()
        self.wait(then)

    @rule(then=durations)
    def set_offset(self, then):
        self.home(self.bench.motors.true, from_vision=False)
        self.wait(then)

    @rule(base_turn=st.sampled_from([0, 0.52, -0.2]), then=durations)
    def home_by_vision(self, base_turn, then):
        true = self.bench.motors.true
        turn = 0 if self.bench.head.profile.fixed_base else base_turn
        self.home({"pan": true["pan"] + turn, "tilt": true["tilt"]}, from_vision=True)
        self.wait(then)

    @rule(fault=st.sampled_from(["silent", "garbled", "paused"]), lasts=durations, then=durations)
    def interrupt(self, fault, lasts, then):
        self.faults_end[fault] = max(self.faults_end.get(fault, 0), self.bench.bus.time + lasts)
        self.wait(then)

    @rule(name=counters, step=st.sampled_from([None, 0.25, -0.25, 3.0]), then=durations)
    def reset_counter(self, name, step, then):
        """To zero, or by a step. A drive that has fallen silent takes 0.2 s to restart."""
        step = step or -self.bench.motors.encoders[name]
        if abs(step) >= 0.25:
            if self.reported_at < self.bench.bus.time or self.is_on("silent") or self.is_on("garbled"):
                self.interrupt("silent", 0.2, 0)
            self.bench.slip(name, step)
        self.wait(then)

    @rule(seconds=st.sampled_from([0.5, 2.0]))
    def wait(self, seconds):
        bench = self.bench
        for _ in range(round(seconds / TICK)):
            bench.silent = ("/joint_states",) * self.is_on("silent")
            bench.garbled, bench.paused = self.is_on("garbled"), self.is_on("paused")
            bench.tick()
            if not (bench.silent or bench.garbled):
                self.reported_at = bench.bus.time
            self.truth[bench.stamp] = bench.motors.true
            self.check_motion()

    def teardown(self):
        for _ in range(30):
            if all(goal.call.result for goal in self.goals):
                break
            self.wait(0.5)
        assert all(goal.call.result for goal in self.goals), "a goal never ended"
        self.wait(1.0)

    def is_on(self, fault):
        return self.bench.bus.time < self.faults_end.get(fault, 0)

    def send(self, call, targets, /, **fields):
        self.goals.append(Goal(send(self.bench.bus, call, fields), targets))

    def home(self, angles, from_vision):
        if not self.bench._restarting.any():
            stamp = convert.time(self.bench.stamp)
            self.send(
                "set_offset",
                {},
                stamp=stamp,
                name=list(angles),
                position=list(angles.values()),
                from_vision=from_vision,
            )

    def check_homed_angles(self, message):
        true = self.truth.get(convert.stamp_of(message), self.bench.motors.true)
        for name, angle in convert.to_joints(message).items():
            assert angle == pytest.approx(true[name], abs=1e-3), f"{name} is homed with a wrong offset"

    def check_motion(self):
        bench, now = self.bench, self.bench.bus.time
        before, angles = np.array(bench.trace[-2:])
        step = angles - before
        assert np.all((angles > self.lower - 1e-3) & (angles < self.upper + 1e-3)), "beyond a limit"
        assert np.all(np.abs(step) <= 1.01 * self.speeds * TICK), "too fast"

        for goal in self.goals:
            if (
                goal.call.result
            ):  # its last commands are on their way, and a fixation may brake round a corner
                goal.live_until = min(goal.live_until, now + (0.3 if goal.targets is None else 0.1))
        live = [goal for goal in self.goals if goal.live_until >= now]
        if any(goal.targets != {} for goal in live) and not (bench.silent or bench.garbled or bench.paused):
            self.supervised_at = now
        for index in np.flatnonzero(np.abs(step) > STILL):
            name, direction = self.names[index], np.sign(step[index])
            assert now - self.supervised_at < STOPS_WITHIN, f"{name} moves with no live goal"
            asked = any(
                goal.targets is None or direction * (goal.targets.get(name, np.nan) - before[index]) > 0
                for goal in live
            )
            assert asked or direction == np.sign(self.last_step[index]), f"{name} runs back"
        self.last_step = np.where(np.abs(step) > 1e-9, step, self.last_step)


@pytest.mark.parametrize("fixed_base", [True, False])
@pytest.mark.parametrize("controller", ["trajectory", "forward"])
def test_no_mixture_of_goals_and_faults_makes_the_head_unsafe(tmp_path, controller, fixed_base):
    head = variant(
        tmp_path, "bisight", fixed_base=fixed_base, controller={"type": controller, "topic": "c/commands"}
    )
    run_state_machine_as_test(
        lambda: HeadUnderFaults(head),
        settings=settings(max_examples=25, stateful_step_count=25, phases=[Phase.generate]),
    )
