"""The parts of the driver that keep a head safe. Angles here are the encoders' raw ones."""
