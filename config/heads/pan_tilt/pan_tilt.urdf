<?xml version="1.0"?>
<!--
  A generic two-joint head with one camera, to copy for a head of your own.
  ASSUMED: every dimension, limit and speed.
-->
<robot name="pan_tilt">
  <material name="shell"><color rgba="0.75 0.77 0.8 1"/></material>
  <material name="camera"><color rgba="0.15 0.15 0.17 1"/></material>

  <link name="head_base">
    <visual>
      <origin xyz="0 0 0.02" rpy="0 0 0"/>
      <geometry><cylinder radius="0.04" length="0.04"/></geometry>
      <material name="shell"/>
    </visual>
  </link>
  <link name="yoke">
    <visual>
      <origin xyz="0 0 0.065" rpy="0 0 0"/>
      <geometry><box size="0.04 0.06 0.05"/></geometry>
      <material name="shell"/>
    </visual>
  </link>
  <link name="plate">
    <visual>
      <origin xyz="0 0 0.03" rpy="0 0 0"/>
      <geometry><box size="0.05 0.04 0.04"/></geometry>
      <material name="camera"/>
    </visual>
  </link>

  <joint name="pan" type="revolute">
    <parent link="head_base"/>
    <child link="yoke"/>
    <origin xyz="0 0 0"/>
    <axis xyz="0 0 1"/>
    <limit lower="-2.6180" upper="2.6180" velocity="1" effort="5"/>
  </joint>
  <joint name="tilt" type="revolute">
    <parent link="yoke"/>
    <child link="plate"/>
    <origin xyz="0 0 0.09"/>
    <axis xyz="0 1 0"/>
    <limit lower="-0.5236" upper="0.7854" velocity="1" effort="5"/>
  </joint>

  <link name="camera_optical"/>
  <joint name="camera_optical_mount" type="fixed">
    <parent link="plate"/>
    <child link="camera_optical"/>
    <origin xyz="0.03 0 0.03" rpy="-1.57079633 0 -1.57079633"/>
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
  </ros2_control>
</robot>
