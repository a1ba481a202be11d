"""What both methods need: cameras, head kinematics, belief propagation and SIMD helpers."""

from head_core.camera import Camera
from head_core.errors import InputError
from head_core.head import Head

__all__ = ["Camera", "Head", "InputError"]
