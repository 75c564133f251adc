"""A ROS 2 node that takes the place of Nav2's controller server, with an exported policy.

python examples/ros2_node.py --ros-args -p model:=policy.onnx

It serves the action `follow_path`, reads `scan`, `odom` and `keepout_filter_mask`, and publishes
`cmd_vel_nav`. It is written for Jazzy or later and tested on mocks. It has not run under ROS, or
driven a real robot. docs/ros2.md lists its parameters, and what to change in Nav2's launch file.
"""

import contextlib
import functools
import signal

import rclpy
import ros2_controller as reasons
from geometry_msgs.msg import Twist, TwistStamped
from nav2_msgs import srv
from nav2_msgs.action import FollowPath
from nav_msgs.msg import OccupancyGrid, Odometry, Path
from rclpy import task
from rclpy.action import ActionServer, CancelResponse
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy, qos_profile_sensor_data
from rclpy.signals import SignalHandlerOptions
from rclpy.time import Time
from ros2_controller import STOP, Controller
from ros2_parts.messages import as_list
from sensor_msgs.msg import LaserScan
from tf2_ros import Buffer, TransformException, TransformListener

CONTROLLER_PARAMETERS = {
    "scan_timeout": 0.5,
    "odom_timeout": 0.3,
    "tf_timeout": 1.0,
    "xy_goal_tolerance": 0.0,  # 0 uses the model's dock radius
    "yaw_goal_tolerance": 0.25,
    "require_keepout": False,
}
NODE_PARAMETERS = {
    "model": "policy.onnx",
    "base_frame": "base_link",
    "scan_topics": ["scan"],  # one for each of the robot's lidars, or one that is already merged
    "keepout_topic": "keepout_filter_mask",  # as in Nav2's sample parameters; "" ignores zones
    "cmd_vel_topic": "cmd_vel_nav",  # the input of Nav2's velocity smoother
    "stamped": True,  # TwistStamped, or else Twist
    "path_topic": "",  # paths to follow without the action
    "failure_tolerance": 1.0,  # seconds of faulty input before a goal is aborted
    # A goal is also aborted if the robot stays within this many metres for this many seconds.
    "required_movement_radius": 0.5,
    "movement_time_allowance": 10.0,
}
NO_MOUNT = "no tf for the lidar"
# These reasons to stand still are not faults. They abort a goal only through lack of progress.
NOT_FAULTS = "", reasons.BLOCKED, reasons.WAITING, reasons.BRAKING, reasons.IN_ZONE
NOT_FAULTS += reasons.NO_ROOM, reasons.OUT_OF_VIEW
ERROR_CODES = dict.fromkeys(("no tf", "stale tf", NO_MOUNT), "TF_ERROR") | dict.fromkeys(
    ("no scan", "stale scan", "no odom", "stale odom"), "CONTROLLER_TIMED_OUT"
)


class PolicyNode(Node):
    """The controller node. All its callbacks run on one thread, so it needs no locks."""

    def __init__(self):
        super().__init__("jaxwh_policy")
        self.settings = {
            name: self.declare_parameter(name, default).value
            for name, default in (NODE_PARAMETERS | CONTROLLER_PARAMETERS).items()
        }
        options = {name: self.settings[name] for name in CONTROLLER_PARAMETERS}
        self.controller = Controller(self.settings["model"], **options)
        self.goal = self.outcome = None  # the active goal's handle, and the future of its result
        self.driving, self.said = False, None
        self.valid_at = self.moved_at = self.moved_from = None

        kind = TwistStamped if self.settings["stamped"] else Twist
        self.output = self.create_publisher(kind, self.settings["cmd_vel_topic"], 1)
        self.frames = Buffer()
        self.listener = TransformListener(self.frames, self)
        self.controller.scan = [None] * len(self.settings["scan_topics"])
        for index, topic in enumerate(self.settings["scan_topics"]):
            take = functools.partial(self.take_scan, index)
            self.create_subscription(LaserScan, topic, take, qos_profile_sensor_data)
        self.create_subscription(Odometry, "odom", self.take_odom, qos_profile_sensor_data)
        if topic := self.settings["keepout_topic"]:
            latched = QoSProfile(  # the mask is published once, perhaps before this node starts
                depth=1,
                durability=DurabilityPolicy.TRANSIENT_LOCAL,
                reliability=ReliabilityPolicy.RELIABLE,
            )
            self.create_subscription(OccupancyGrid, topic, self.take_keepout, latched)
        if topic := self.settings["path_topic"]:
            self.create_subscription(Path, topic, self.take_path, 1)
        self.server = ActionServer(
            self,
            FollowPath,
            "follow_path",
            execute_callback=self.execute,
            cancel_callback=lambda _: CancelResponse.ACCEPT,
        )
        # Nav2's default behaviour trees do not load without this service of the controller server.
        self.create_service(
            srv.ClearEntireCostmap, "local_costmap/clear_entirely_local_costmap", self.clear
        )
        self.create_timer(self.controller.period, self.decide)

    def take_scan(self, index, scan):
        """Keep the newest message from one of `scan_topics`."""
        self.controller.scan[index] = scan

    def take_odom(self, odom):
        """Keep the newest odometry."""
        self.controller.odom = odom

    def take_keepout(self, mask):
        """Keep out of the zones of the newest mask."""
        self.controller.keepout = mask
        self.get_logger().info(f"received a keep-out mask in the frame '{mask.header.frame_id}'")

    def take_path(self, path):
        """Follow a path from `path_topic`, unless a goal is active."""
        if self.goal is None:
            self.controller.path = path

    def clear(self, request, response):
        """Reset the policy's recurrent state, which is the nearest thing to a costmap here.

        The obstacles that the controller remembers are kept. Nav2 calls this service whenever the
        robot is stuck, which includes when one of those obstacles rightly prevents a turn.
        """
        self.controller.memory = self.controller.blank
        return response

    async def execute(self, goal):
        """Make `goal` the active one, and wait for `decide` to end it."""
        if self.goal is None:
            self.controller.forget_path()
            self.valid_at = self.moved_at = self.now()
            self.moved_from = None
        else:  # Nav2 sends each new plan as a new goal, and the robot drives on without a pause
            self.end_goal(self.goal.abort, "NONE", "preempted by a new goal")
        self.goal, self.outcome = goal, task.Future()
        self.controller.path = goal.request.path
        return await self.outcome

    def end_goal(self, transition, code="NONE", message=""):
        """End the active goal by calling `transition`. `code` names the result's error code."""
        transition()
        result = FollowPath.Result()
        result.error_code, result.error_msg = getattr(FollowPath.Result, code), message
        self.outcome.set_result(result)
        self.goal = self.outcome = None

    def decide(self):
        """Publish one command. An idle node is silent, so that teleoperation can drive."""
        command, reason = self.next_command()
        if self.goal is not None:
            reason = self.supervise(reason)
        if reason in (reasons.ARRIVED, reasons.INVALID_PATH):
            self.controller.path = None  # otherwise it would steer back after teleoperation
        if self.controller.path is None:
            self.send_last_stop()
        else:
            self.driving = True
            self.publish(command)
        self.say(reason)

    def next_command(self):
        """The controller's command, and why it stands still."""
        path, base = self.controller.path, self.settings["base_frame"]
        if path is None:
            return STOP, "no path"
        transform = self.locate(base, path.header.frame_id)
        mounts = [x and self.locate(x.header.frame_id, base) for x in as_list(self.controller.scan)]
        mask = self.controller.keepout
        on_mask = mask and self.locate(base, mask.header.frame_id)
        command, reason = self.controller.command(self.now(), transform, mounts, on_mask)
        return (STOP, NO_MOUNT) if None in mounts and reason in NOT_FAULTS else (command, reason)

    def supervise(self, reason):
        """Send the active goal feedback, or end it. Returns the reason, or why the goal ended."""
        goal, now, here = self.goal, self.now(), self.controller.here
        if reason in NOT_FAULTS:
            self.valid_at = now
            radius = self.settings["required_movement_radius"]
            if self.moved_from is None or abs(here - self.moved_from) > radius:
                self.moved_at, self.moved_from = now, here
        if goal.is_cancel_requested:
            reason = "the goal was cancelled"
            self.end_goal(goal.canceled)
        elif reason == reasons.ARRIVED:
            self.end_goal(goal.succeed)
        elif reason == reasons.INVALID_PATH:
            self.end_goal(goal.abort, "INVALID_PATH", reason)
        elif now - self.valid_at > self.settings["failure_tolerance"]:
            self.end_goal(goal.abort, ERROR_CODES.get(reason, "PATIENCE_EXCEEDED"), reason)
        elif now - self.moved_at > self.settings["movement_time_allowance"]:
            reason = f"no progress: {reason or 'the policy has found no way forward'}"
            self.end_goal(goal.abort, "FAILED_TO_MAKE_PROGRESS", reason)
        elif reason in NOT_FAULTS:
            feedback = FollowPath.Feedback()
            fields = getattr(feedback, "tracking_feedback", feedback)  # nested since Lyrical
            fields.distance_to_goal = float(self.controller.route.remaining)
            fields.speed = abs(float(self.controller.odom.twist.twist.linear.x))
            goal.publish_feedback(feedback)
        if self.goal is None:
            self.controller.forget_path()
        return reason

    def say(self, reason):
        """Log each new reason to stand still at once, and a lasting one every few seconds."""
        if reason and reason != self.said:
            self.get_logger().info(f"standing still: {reason}")
        elif reason:
            self.get_logger().info(f"standing still: {reason}", throttle_duration_sec=10.0)
        self.said = reason

    def now(self):
        """Seconds on the node's clock."""
        return self.get_clock().now().nanoseconds * 1e-9

    def locate(self, frame, within):
        """The newest TransformStamped of one frame within another, or None."""
        with contextlib.suppress(TransformException):
            return self.frames.lookup_transform(within, frame, Time())

    def send_last_stop(self):
        """Publish one zero if the node was driving until now."""
        if self.driving:
            self.driving = False
            self.publish(STOP)

    def publish(self, command):
        """Publish `(m/s, rad/s)`."""
        message = TwistStamped()
        message.header.stamp = self.get_clock().now().to_msg()
        message.header.frame_id = self.settings["base_frame"]
        message.twist.linear.x, message.twist.angular.z = command
        self.output.publish(message if self.settings["stamped"] else message.twist)


if __name__ == "__main__":
    # Disable rclpy's signal handlers, which would shut it down before the last stop is sent.
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    node, executor = PolicyNode(), rclpy.get_global_executor()
    executor.add_node(node)
    try:
        with contextlib.suppress(KeyboardInterrupt):
            while True:
                executor.spin_once(timeout_sec=0.1)
    finally:
        node.send_last_stop()
