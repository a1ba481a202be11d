/**/controller_manager:
  ros__parameters:
    update_rate: 50
    joint_state_broadcaster:
      type: joint_state_broadcaster/JointStateBroadcaster
    head_controller:
      type: joint_trajectory_controller/JointTrajectoryController
    head_forward_controller:
      type: forward_command_controller/ForwardCommandController

/**/head_controller:
  ros__parameters:
    joints: [pan, tilt]
    command_interfaces: [position]
    state_interfaces: [position]

/**/head_forward_controller:
  ros__parameters:
    joints: [pan, tilt]
    interface_name: position
