"""Messages and requests from nested dictionaries, which keep a test short."""

from typing import get_type_hints

import numpy as np

from head_vision.runtime.wiring import NODES

OPERATIONS = {each.name: each for wiring in NODES.values() for each in wiring.serves}


def build(kind, fields):
    def value(hint, given):
        if hint is np.ndarray:
            return given.ravel() if isinstance(given, np.ndarray) else np.array(given, float)
        return build(hint, given) if isinstance(given, dict) else given

    hints = get_type_hints(kind)
    return kind(**{name: value(hints[name], given) for name, given in fields.items()})


def request(name, fields):
    return build(OPERATIONS[name].request, fields)


def send(bus, name, fields):
    return bus.call(f"/{name}", request(name, fields))
