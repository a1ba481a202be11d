"""Runs placed nodes as child processes on a private domain, for the demo, the tests and the benchmarks."""

import ctypes
import importlib.util
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Self

from head_vision.bringup.environment import private_environment
from head_vision.runtime.node_spec import NodeSpec
from head_vision.runtime.wiring import Wiring

if TYPE_CHECKING:
    from head_vision.nodes.stage_node import StageNode

SET_PARENT_DEATH_SIGNAL = 1  # prctl's code


def missing() -> str:
    """Why the nodes cannot run here; empty if they can."""
    return next(
        (
            f"{name} is not installed"
            for name in ("rclpy", "head_vision_msgs")
            if not importlib.util.find_spec(name)
        ),
        "",
    )


class Processes:
    """No process outlives this object, or the program that made it."""

    def __init__(self, logs: Path) -> None:
        self.logs = logs
        self.environment = private_environment() | {"ROS_LOG_DIR": str(logs / "ros")}
        self.children: dict[str, subprocess.Popen] = {}
        logs.mkdir(parents=True, exist_ok=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop(*self.children)

    def start(self, spec: NodeSpec) -> None:
        command = [sys.executable, "-m", "head_vision", "node", spec.node, *spec.ros_arguments()]
        libc = ctypes.CDLL(None) if sys.platform == "linux" else None
        with self.log(spec.name).open("a") as log:
            self.children[spec.name] = subprocess.Popen(
                command,
                env=os.environ | self.environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                preexec_fn=libc and (lambda: libc.prctl(SET_PARENT_DEATH_SIGNAL, signal.SIGTERM)),  # type: ignore[arg-type]
            )

    def log(self, name: str) -> Path:
        return self.logs / f"{name.strip('/').replace('/', '.')}.log"

    def check(self) -> None:
        for name, child in self.children.items():
            if child.poll() is not None:
                raise OSError(
                    f"{name} ended with code {child.returncode}: {self.log(name).read_text()[-600:].strip()}"
                )

    def stop(self, *names: str) -> list[int]:
        """As Ctrl-C does. Returns the exit codes."""
        children = [self.children.pop(name) for name in names]
        for child in children:
            child.send_signal(signal.SIGINT)
        for child in children:
            try:
                child.wait(20)
            except subprocess.TimeoutExpired:
                child.kill()
        return [child.wait() for child in children]

    @contextmanager
    def context(self) -> Iterator[object]:
        """An rclpy context of this process on the children's domain."""
        import rclpy
        from rclpy.signals import SignalHandlerOptions

        before, context = dict(os.environ), rclpy.Context()
        os.environ.update(self.environment)
        try:
            rclpy.init(args=[], context=context, signal_handler_options=SignalHandlerOptions.NO)
            yield context
        finally:
            context.try_shutdown()
            os.environ.clear()
            os.environ.update(before)

    @contextmanager
    def join(self, spec: NodeSpec, wiring: Wiring) -> Iterator["StageNode"]:
        """A stage of this process among the children."""
        from head_vision.nodes.stage_node import StageNode

        with self.context() as context:
            node = StageNode(spec.node, wiring, context=context, cli_args=spec.ros_arguments())
            try:
                yield node
            finally:
                node.close()
