"""Rebuilding the shipped models: the readers of public data, and a module with a `build` for each model."""
