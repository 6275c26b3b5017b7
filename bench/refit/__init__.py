"""Refits the figures in presets/ to measured kernels and steps. docs/accuracy.md has the method."""
