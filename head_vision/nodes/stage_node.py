"""Any stage as a node: it subscribes, calls the stage and publishes, as the wiring table says."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

from rclpy.action import ActionClient, ActionServer, CancelResponse
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.event_handler import PublisherEventCallbacks, SubscriptionEventCallbacks
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.task import Future

from head_vision.messages import Fields, Message
from head_vision.nodes import parameters
from head_vision.nodes.convert import fill, interface
from head_vision.nodes.diagnostics import Diagnostics
from head_vision.nodes.qos import Overrides, matching_qos, qos_for
from head_vision.stages.base import Call, Job, Refusal, StageSettings
from head_vision.stages.host import Host
from head_vision.stages.wiring import CALLS, Wiring

LOOK_PERIOD = 0.5  # seconds between looks at who publishes the inputs, and how


class StageNode(Node):
    """Also the stage's `Port`."""

    every_frame = False

    def __init__(
        self, name: str, wiring: Wiring, given: dict[str, Any] | None = None, **options: Any
    ) -> None:
        super().__init__(name, automatically_declare_parameters_from_overrides=True, **options)
        self.host = Host(
            wiring,
            parameters.declare(self, wiring.load().settings_type, given or {}, self._reconfigure),
            self,
        )
        endpoints = [f"{self.resolve(topic)}.publisher" for topic in self.host.gives]
        endpoints += [
            f"{self.resolve(topic)}{self.host.source(topic)[0]}.subscription" for topic in self.host.takes
        ]
        self._qos = Overrides(self, endpoints)
        self.host.stage.warm()
        self._spinner = SingleThreadedExecutor(context=self.context)
        self._spinner.add_node(self)
        self._looked = -LOOK_PERIOD
        self.inputs: dict[str, Any] = {}
        self._outputs = {
            topic: self.create_publisher(
                interface(kind),
                topic,
                self._qos.apply(f"{self.resolve(topic)}.publisher", qos_for(topic, kind)),
                event_callbacks=PublisherEventCallbacks(use_default_callbacks=False),
            )
            for topic, kind in self.host.gives.items()
        }
        self._group, self._goals = ReentrantCallbackGroup(), dict[bytes, Job]()
        self._offered = [self._offer(call) for call in wiring.serves]
        self._callees = {
            call: ActionClient(self, interface(CALLS[call]), call)
            if "/action/" in CALLS[call]
            else self.create_client(interface(CALLS[call]), call)
            for call in wiring.calls
        }
        self._diagnostics = Diagnostics(self, self.host, self.inputs)

    def run(self, until: Callable[[], object]) -> None:
        """Takes all waiting messages before each piece of work, so that the stage sees the newest frame."""
        busy = False
        while not until():
            self._follow_inputs()
            self._spinner.spin_once(timeout_sec=0 if busy else self.host.idle_wait)
            self._drain()
            busy = self.host.step()
            self._diagnostics.update()

    def close(self) -> None:
        self.host.close()
        deadline = time.monotonic() + 0.15  # lets a last command and the results of ended goals go out
        while time.monotonic() < deadline:
            self._spinner.spin_once(timeout_sec=0.01)
        self._spinner.shutdown()
        self.destroy_node()

    def publish(self, topic: str, fields: Fields) -> None:
        publisher = self._outputs[topic]
        publisher.publish(fill(publisher.msg_type(), fields))

    def resolve(self, topic: str) -> str:
        return self.resolve_topic_name(topic)

    def wanted(self, topic: str) -> bool:
        return self._outputs[topic].get_subscription_count() > 0

    def serves(self, name: str) -> bool:
        client = self._callees[name]
        return client.server_is_ready() if isinstance(client, ActionClient) else client.service_is_ready()

    def call(self, name: str, fields: Fields) -> Call:
        client, kind, call = self._callees[name], interface(CALLS[name]), Call()
        if not isinstance(client, ActionClient):
            answer = client.call_async(fill(kind.Request(), fields))
            answer.add_done_callback(lambda done: setattr(call, "result", done.result()))
            call.cancel = partial(client.remove_pending_request, answer)
            return call
        sent = client.send_goal_async(
            fill(kind.Goal(), fields), lambda update: setattr(call, "feedback", update.feedback)
        )
        sent.add_done_callback(
            lambda done: (
                done.result()
                .get_result_async()
                .add_done_callback(lambda end: setattr(call, "result", end.result().result))
            )
        )
        call.cancel = lambda: sent.add_done_callback(lambda done: done.result().cancel_goal_async())
        return call

    def log(self, level: int, text: str) -> None:
        # rclpy ties a severity to the line that logs it.
        if level == 0:
            self.get_logger().info(text)
        elif level == 1:
            self.get_logger().warning(text)
        else:
            self.get_logger().error(text)

    def now(self) -> float:
        return time.monotonic()

    def stamp(self) -> int:
        return self.get_clock().now().nanoseconds

    def _reconfigure(self, settings: StageSettings) -> None:
        self.host.reconfigure(settings)

    def _drain(self) -> None:
        """The executor only wakes the node.

        It would take one message for each turn, at ten times the cost.
        """
        for topic, subscription in self.inputs.items():
            with subscription.handle:
                for _ in range(subscription.qos_profile.depth):
                    if not (taken := subscription.handle.take_message(subscription.msg_type, False)):
                        break
                    self.host.deliver(topic, taken[0])

    def _follow_inputs(self) -> None:
        """Subscribes to what the stage wants now."""
        wanted = self.host.takes.keys() - self.host.stage.ignored
        if wanted == self.inputs.keys() and self.now() - self._looked < LOOK_PERIOD:
            return
        self._looked = self.now()
        for topic in self.inputs.keys() - wanted:
            self.destroy_subscription(self.inputs.pop(topic))
        for topic in wanted:
            suffix, kind = self.host.source(topic)
            name = self.resolve(topic) + suffix
            current = self.inputs.get(topic)
            qos = self._qos.apply(f"{name}.subscription", matching_qos(self, name, topic, kind))
            if current and (current.qos_profile == qos or not self.count_publishers(name)):
                continue
            if current:
                self.destroy_subscription(current)
            quiet = SubscriptionEventCallbacks(use_default_callbacks=False)
            self.inputs[topic] = self.create_subscription(
                interface(kind),
                name if suffix else topic,
                partial(self.host.deliver, topic),
                qos,
                event_callbacks=quiet,
            )

    def _offer(self, name: str) -> Any:
        kind = interface(CALLS[name])

        async def serve(request: Message, response: Message) -> Message:
            done = Future(executor=self._spinner)
            self.host.begin(name, Job(request, finish=partial(self._finish, done)))
            return fill(response, await done)

        async def execute(goal: Any) -> Message:
            done, key = Future(executor=self._spinner), bytes(goal.goal_id.uuid)
            job = self._goals[key] = Job(
                goal.request,
                lambda fields: goal.publish_feedback(fill(kind.Feedback(), fields)),
                partial(self._finish, done),
            )
            if goal.is_cancel_requested:
                job.stop = Refusal("cancelled", "the goal was cancelled")
            self.host.begin(name, job)
            fields = await done
            del self._goals[key]
            if not fields["error"]:
                goal.succeed()
            elif goal.is_cancel_requested:
                goal.canceled()
            else:
                goal.abort()
            return fill(kind.Result(), fields)

        def cancel(goal: Any) -> CancelResponse:
            if job := self._goals.get(bytes(goal.goal_id.uuid)):
                job.stop = Refusal("cancelled", "the goal was cancelled")
            return CancelResponse.ACCEPT

        if "/srv/" in CALLS[name]:
            return self.create_service(kind, name, serve, callback_group=self._group)
        return ActionServer(
            self, kind, name, execute, cancel_callback=cancel, callback_group=self._group, result_timeout=10
        )

    def _finish(self, done: Future, fields: Fields) -> None:
        done.set_result(fields)
        self._spinner.wake()
