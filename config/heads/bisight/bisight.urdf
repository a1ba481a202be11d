<?xml version="1.0"?>
<!--
  The TRC BiSight head of Dexter. Known from Duhon et al.: four joints, and cameras that sit off the pan
  axis and near the tilt axis.
  ASSUMED: every dimension, limit, speed, sign and visual shape. Measure your head and edit them.
-->
<robot name="bisight">
  <material name="shell"><color rgba="0.75 0.77 0.8 1"/></material>
  <material name="camera"><color rgba="0.15 0.15 0.17 1"/></material>

  <link name="head_base">
    <visual>
      <origin xyz="0 0 0.03" rpy="0 0 0"/>
      <geometry><cylinder radius="0.07" length="0.06"/></geometry>
      <material name="shell"/>
    </visual>
  </link>
  <link name="yoke">
    <visual>
      <origin xyz="0 0 0.11" rpy="0 0 0"/>
      <geometry><box size="0.06 0.12 0.1"/></geometry>
      <material name="shell"/>
    </visual>
  </link>
  <link name="bar">
    <visual>
      <origin xyz="0 0 -0.035" rpy="0 0 0"/>
      <geometry><box size="0.04 0.3 0.025"/></geometry>
      <material name="shell"/>
    </visual>
  </link>
  <link name="left_eye">
    <visual>
      <origin xyz="0 0 0" rpy="0 0 0"/>
      <geometry><box size="0.08 0.04 0.04"/></geometry>
      <material name="camera"/>
    </visual>
  </link>
  <link name="right_eye">
    <visual>
      <origin xyz="0 0 0" rpy="0 0 0"/>
      <geometry><box size="0.08 0.04 0.04"/></geometry>
      <material name="camera"/>
    </visual>
  </link>

  <joint name="pan" type="revolute">
    <parent link="head_base"/>
    <child link="yoke"/>
    <origin xyz="0 0 0"/>
    <axis xyz="0 0 1"/>
    <limit lower="-1.7453" upper="1.7453" velocity="2" effort="5"/>
  </joint>
  <joint name="tilt" type="revolute">
    <parent link="yoke"/>
    <child link="bar"/>
    <origin xyz="0 0 0.2"/>
    <axis xyz="0 1 0"/>
    <limit lower="-0.5236" upper="1.0472" velocity="2" effort="5"/>
  </joint>
  <joint name="verge_left" type="revolute">
    <parent link="bar"/>
    <child link="left_eye"/>
    <origin xyz="0 0.125 0"/>
    <axis xyz="0 0 1"/>
    <limit lower="-0.5236" upper="0.5236" velocity="2" effort="5"/>
  </joint>
  <joint name="verge_right" type="revolute">
    <parent link="bar"/>
    <child link="right_eye"/>
    <origin xyz="0 -0.125 0"/>
    <axis xyz="0 0 1"/>
    <limit lower="-0.5236" upper="0.5236" velocity="2" effort="5"/>
  </joint>

  <link name="left_optical"/>
  <joint name="left_optical_mount" type="fixed">
    <parent link="left_eye"/>
    <child link="left_optical"/>
    <origin xyz="0.045 0 0" rpy="-1.57079633 0 -1.57079633"/>
  </joint>
  <link name="right_optical"/>
  <joint name="right_optical_mount" type="fixed">
    <parent link="right_eye"/>
    <child link="right_optical"/>
    <origin xyz="0.045 0 0" rpy="-1.57079633 0 -1.57079633"/>
  </joint>

  <ros2_control name="head" type="system">
    <hardware>
      <plugin>mock_components/GenericSystem</plugin>
    </hardware>
    <joint name="pan">
      <command_interface name="position"/>
      <state_interface name="position">
        <param name="initial_value">0</param>
      </state_interface>
    </joint>
    <joint name="tilt">
      <command_interface name="position"/>
      <state_interface name="position">
        <param name="initial_value">0</param>
      </state_interface>
    </joint>
    <joint name="verge_left">
      <command_interface name="position"/>
      <state_interface name="position">
        <param name="initial_value">0</param>
      </state_interface>
    </joint>
    <joint name="verge_right">
      <command_interface name="position"/>
      <state_interface name="position">
        <param name="initial_value">0</param>
      </state_interface>
    </joint>
  </ros2_control>
</robot>
