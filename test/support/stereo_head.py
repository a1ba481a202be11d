"""The generic pan-tilt head with a fixed pair."""

from head_core import Head


def stereo_head(folder, baseline=0.1):
    """Its rig is `eyes`."""
    folder.mkdir()
    (folder / "profile.yaml").write_text(f"""
urdf: {Head.load("pan_tilt").folder / "pan_tilt.urdf"}
base: head_base
joints: [pan, tilt]
solved: [pan, tilt]
absolute: [pan, tilt]
frames:
  right_optical: {{parent: camera_optical, xyz: [{baseline}, 0, 0]}}
rigs:
  eyes: {{left: camera_optical, right: right_optical}}
""")
    return Head.load(folder)
