"""The light in a room over the hours, and a camera that sets its own exposure."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from head_core.geometry import unit
from head_vision.sim.light import Light, sunbeam
from head_vision.sim.routine import DAY, HOUR, Day

SUNRISE, SUNSET = 6.0, 19.0  # hours
# Colours of the ambient light. The night's is that of street lamps and a door left ajar.
NOON, LOW_SUN, OVERCAST = np.array([(1.0, 1.0, 1.0), (1.15, 0.92, 0.7), (0.88, 0.98, 1.14)])
NIGHT = np.array([0.03, 0.033, 0.045])
CLOUD_PERIODS = (300.0, 3000.0)  # seconds
BRIGHTEST_SUN, LAMP_STRENGTH, PENUMBRA, SHADOW = 0.9, 0.55, 0.15, 0.25
BEAM_HALF_WIDTH, BEAM_HALF_HEIGHT = 0.6, 0.45
WINDOW = np.array([-2.0, 0.0, 2.4])

MID_GREY = 115.0  # the mean at which the camera aims
MOST_GAIN = 8.0
FREE_GAIN = 1.5  # up to here a longer exposure gives it, with no more noise
WHITE_BALANCE = 0.5  # the share of a colour cast that the camera removes
METERING_GAIN = 0.4  # at which nothing clips


class DayAndNight:
    def __init__(self, rng: Generator, lamps_at: np.ndarray) -> None:
        self._lamps_at = lamps_at
        self._cloud_rates = 2 * np.pi / np.geomspace(*CLOUD_PERIODS, 4) * rng.uniform(0.8, 1.2, 4)
        self._cloud_phases = rng.uniform(0, 2 * np.pi, 4)

    def at(self, time: float, day: Day, feet: np.ndarray | None) -> Light:
        """With a gain of 1. `feet` are those of a figure that stands."""
        course = np.clip((time % DAY / HOUR - SUNRISE) / (SUNSET - SUNRISE), 0, 1)
        height = np.sin(np.pi * course)
        clouds = np.sin(self._cloud_phases + self._cloud_rates * time).mean()
        cover = np.clip(day.overcast + 3 * clouds * day.overcast * (1 - day.overcast), 0, 1)
        colour = (1 - cover) * (LOW_SUN + np.sqrt(height) * (NOON - LOW_SUN)) + cover * OVERCAST
        ambient = NIGHT + height * (1 - 0.55 * cover) * colour
        sun = BRIGHTEST_SUN * np.sqrt(height) * np.clip(1 - 1.5 * cover, 0, 1)

        patch = np.array([3.5, 6 * (course - 0.5), 1.9 - 1.2 * height])
        across = unit(np.cross(patch - WINDOW, (0, 0, 1)))
        upward = unit(np.cross(across, patch - WINDOW))
        beam = sunbeam(across / BEAM_HALF_WIDTH, upward / BEAM_HALF_HEIGHT, patch)
        lamps = LAMP_STRENGTH * np.array([time in span for span in day.lamps], float)
        shadow, place = (0.0, np.zeros(3)) if feet is None else (SHADOW, feet)
        return Light(np.ones(3), ambient, float(sun), beam, PENUMBRA, lamps, self._lamps_at, shadow, place)


def auto_exposure(film: Callable[[np.ndarray], np.ndarray]) -> tuple[np.ndarray, float]:
    """The gain of each colour, and the factor on the noise. `film` gives the image at such gains."""
    means = film(np.full(3, METERING_GAIN)).mean(axis=(0, 1)).clip(0.1) / METERING_GAIN
    gain = min(MID_GREY / means.mean(), MOST_GAIN)
    return gain * (means.mean() / means) ** WHITE_BALANCE, float(np.sqrt(max(gain / FREE_GAIN, 1)))
