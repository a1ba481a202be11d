"""A whole robot around the shipped RGB-D head: a column, and an arm whose hand can reach into the view."""

import shutil

import yaml

from head_core import Head

COLUMN = 0.4  # metres from base_link up to the head's base
REST = f"""
  <link name="base_link"/>
  <joint name="column" type="fixed">
    <parent link="base_link"/><child link="head_base"/><origin xyz="0 0 {COLUMN}"/>
  </joint>
  <link name="hand">
    <collision><origin xyz="0.6 0 0"/><geometry><box size="0.04 0.1 0.2"/></geometry></collision>
  </link>
  <joint name="shoulder" type="revolute">
    <parent link="base_link"/><child link="hand"/><origin xyz="0 0 0.52"/><axis xyz="0 0 1"/>
    <limit lower="-3" upper="3" velocity="5" effort="5"/>
  </joint>
  <ros2_control name="arm" type="system">
    <hardware><plugin>mock_components/GenericSystem</plugin></hardware>
    <joint name="shoulder">
      <command_interface name="position"/>
      <state_interface name="position"><param name="initial_value">2</param></state_interface>
    </joint>
  </ros2_control>
</robot>
"""


def robot_with_arm(folder, **profile):
    """The head's folder. Only the arm has a <ros2_control> block."""
    shipped = Head.load("rgbd")
    folder.mkdir()
    shutil.copy(shipped.folder / "controllers.yaml", folder)
    (folder / "robot.urdf").write_text(shipped.urdf.partition("<ros2_control")[0] + REST)
    values = yaml.safe_load((shipped.folder / "profile.yaml").read_text())
    values |= {"urdf": "robot.urdf", "limits_confirmed": True, **profile}
    (folder / "profile.yaml").write_text(yaml.safe_dump(values, sort_keys=False))
    return str(folder)
