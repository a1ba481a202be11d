<?xml version="1.0"?>
<!--
  The Karlsruhe (Armar III) head. Joint origins, axes and the 20 mm from eye axis to camera follow the
  Simox model of the robot, restated in REP 103 axes. The signs are mixed: eye_tilt is positive down and
  the two other pitches up; neck_yaw is positive to the left and the eyes to the right.
  ASSUMED: limits and speeds (Simox's look like placeholders), the 25 mm between an eye's two cameras,
  and every visual shape.
-->
<robot name="armar3">
  <material name="shell"><color rgba="0.75 0.77 0.8 1"/></material>
  <material name="camera"><color rgba="0.15 0.15 0.17 1"/></material>

  <link name="head_base">
    <visual>
      <origin xyz="0 0 -0.03" rpy="0 0 0"/>
      <geometry><cylinder radius="0.05" length="0.04"/></geometry>
      <material name="shell"/>
    </visual>
  </link>
  <link name="neck_pitched"/>
  <link name="neck_rolled"/>
  <link name="neck">
    <visual>
      <origin xyz="0 0 0.06" rpy="0 0 0"/>
      <geometry><cylinder radius="0.03" length="0.12"/></geometry>
      <material name="shell"/>
    </visual>
  </link>
  <link name="skull">
    <visual>
      <origin xyz="0 0 0.05" rpy="0 0 0"/>
      <geometry><box size="0.13 0.14 0.12"/></geometry>
      <material name="shell"/>
    </visual>
  </link>
  <link name="eye_carrier">
    <visual>
      <origin xyz="0 0 0" rpy="1.5708 0 0"/>
      <geometry><cylinder radius="0.008" length="0.12"/></geometry>
      <material name="shell"/>
    </visual>
  </link>
  <link name="left_eye">
    <visual>
      <origin xyz="0 0 0.01" rpy="0 0 0"/>
      <geometry><box size="0.03 0.035 0.055"/></geometry>
      <material name="camera"/>
    </visual>
  </link>
  <link name="right_eye">
    <visual>
      <origin xyz="0 0 0.01" rpy="0 0 0"/>
      <geometry><box size="0.03 0.035 0.055"/></geometry>
      <material name="camera"/>
    </visual>
  </link>

  <joint name="neck_pitch" type="revolute">
    <parent link="head_base"/>
    <child link="neck_pitched"/>
    <origin xyz="0 0 0"/>
    <axis xyz="0 -1 0"/>
    <limit lower="-0.7854" upper="0.7854" velocity="1" effort="5"/>
  </joint>
  <joint name="neck_roll" type="revolute">
    <parent link="neck_pitched"/>
    <child link="neck_rolled"/>
    <origin xyz="0 0 0"/>
    <axis xyz="1 0 0"/>
    <limit lower="-0.7854" upper="0.7854" velocity="1" effort="5"/>
  </joint>
  <joint name="neck_yaw" type="revolute">
    <parent link="neck_rolled"/>
    <child link="neck"/>
    <origin xyz="0 0 0"/>
    <axis xyz="0 0 1"/>
    <limit lower="-0.7854" upper="0.7854" velocity="1" effort="5"/>
  </joint>
  <joint name="head_tilt" type="revolute">
    <parent link="neck"/>
    <child link="skull"/>
    <origin xyz="0 0 0.12"/>
    <axis xyz="0 -1 0"/>
    <limit lower="-0.7854" upper="0.7854" velocity="1" effort="5"/>
  </joint>
  <joint name="eye_tilt" type="revolute">
    <parent link="skull"/>
    <child link="eye_carrier"/>
    <origin xyz="0.1 0 0.0545"/>
    <axis xyz="0 1 0"/>
    <limit lower="-0.5236" upper="0.7854" velocity="1" effort="5"/>
  </joint>
  <joint name="eye_left" type="revolute">
    <parent link="eye_carrier"/>
    <child link="left_eye"/>
    <origin xyz="0 0.0465 0"/>
    <axis xyz="0 0 -1"/>
    <limit lower="-0.5236" upper="0.5236" velocity="1" effort="5"/>
  </joint>
  <joint name="eye_right" type="revolute">
    <parent link="eye_carrier"/>
    <child link="right_eye"/>
    <origin xyz="0 -0.0465 0"/>
    <axis xyz="0 0 -1"/>
    <limit lower="-0.5236" upper="0.5236" velocity="1" effort="5"/>
  </joint>

  <link name="foveal_left_optical"/>
  <joint name="foveal_left_optical_mount" type="fixed">
    <parent link="left_eye"/>
    <child link="foveal_left_optical"/>
    <origin xyz="0.02 0 0" rpy="-1.57079633 0 -1.57079633"/>
  </joint>
  <link name="foveal_right_optical"/>
  <joint name="foveal_right_optical_mount" type="fixed">
    <parent link="right_eye"/>
    <child link="foveal_right_optical"/>
    <origin xyz="0.02 0 0" rpy="-1.57079633 0 -1.57079633"/>
  </joint>
  <link name="peripheral_left_optical"/>
  <joint name="peripheral_left_optical_mount" type="fixed">
    <parent link="left_eye"/>
    <child link="peripheral_left_optical"/>
    <origin xyz="0.02 0 0.025" rpy="-1.57079633 0 -1.57079633"/>
  </joint>
  <link name="peripheral_right_optical"/>
  <joint name="peripheral_right_optical_mount" type="fixed">
    <parent link="right_eye"/>
    <child link="peripheral_right_optical"/>
    <origin xyz="0.02 0 0.025" rpy="-1.57079633 0 -1.57079633"/>
  </joint>

  <ros2_control name="head" type="system">
    <hardware>
      <plugin>mock_components/GenericSystem</plugin>
    </hardware>
    <joint name="neck_pitch">
      <command_interface name="position"/>
      <state_interface name="position">
        <param name="initial_value">0</param>
      </state_interface>
    </joint>
    <joint name="neck_roll">
      <command_interface name="position"/>
      <state_interface name="position">
        <param name="initial_value">0</param>
      </state_interface>
    </joint>
    <joint name="neck_yaw">
      <command_interface name="position"/>
      <state_interface name="position">
        <param name="initial_value">0</param>
      </state_interface>
    </joint>
    <joint name="head_tilt">
      <command_interface name="position"/>
      <state_interface name="position">
        <param name="initial_value">0</param>
      </state_interface>
    </joint>
    <joint name="eye_tilt">
      <command_interface name="position"/>
      <state_interface name="position">
        <param name="initial_value">0</param>
      </state_interface>
    </joint>
    <joint name="eye_left">
      <command_interface name="position"/>
      <state_interface name="position">
        <param name="initial_value">0</param>
      </state_interface>
    </joint>
    <joint name="eye_right">
      <command_interface name="position"/>
      <state_interface name="position">
        <param name="initial_value">0</param>
      </state_interface>
    </joint>
  </ros2_control>
</robot>
