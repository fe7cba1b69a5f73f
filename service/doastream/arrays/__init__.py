"""Geometry, steering and calibration: the only place that knows the angle convention."""
