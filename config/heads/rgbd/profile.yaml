# The generic pan-tilt head with an RGB-D camera. ASSUMED: absolute encoders, and the field of view.
# For a head of your own, copy pan_tilt and give its rig `depth: true`.
urdf: ../pan_tilt/pan_tilt.urdf
base: head_base
joints: [pan, tilt]
solved: [pan, tilt]
absolute: [pan, tilt]
rigs:
  peripheral: {left: camera_optical, depth: true, field_of_view: 1.0}
limits_confirmed: false
base_height: 1.25
