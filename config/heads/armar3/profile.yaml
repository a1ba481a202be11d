urdf: armar3.urdf
base: head_base
joints: [neck_pitch, neck_roll, neck_yaw, head_tilt, eye_tilt, eye_left, eye_right]
eyes: [eye_tilt, eye_left, eye_right]
solved: [neck_yaw, head_tilt]
# ASSUMED: that all encoders are absolute, and both fields of view.
absolute: [neck_pitch, neck_roll, neck_yaw, head_tilt, eye_tilt, eye_left, eye_right]
rigs:
  peripheral: {left: peripheral_left_optical, right: peripheral_right_optical, field_of_view: 1.1}
  foveal: {left: foveal_left_optical, right: foveal_right_optical, field_of_view: 0.5}
limits_confirmed: false
base_height: 1.25
