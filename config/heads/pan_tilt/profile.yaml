urdf: pan_tilt.urdf
base: head_base
joints: [pan, tilt]
solved: [pan, tilt]
rigs:
  peripheral: {left: camera_optical}
limits_confirmed: false
