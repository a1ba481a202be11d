urdf: bisight.urdf
base: head_base
joints: [pan, tilt, verge_left, verge_right]
eyes: [verge_left, verge_right]
solved: [pan, tilt]
# ASSUMED: that the verge angles are right at power-up (the paper holds them at 0), and the field of view.
absolute: [verge_left, verge_right]
rigs:
  peripheral: {left: left_optical, right: right_optical, field_of_view: 1.05}
# ASSUMED: that the torso is bolted down and never turns.
fixed_base: true
limits_confirmed: false
base_height: 1.45
