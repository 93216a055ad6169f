"""The mathematics behind `trust` and `self_confidence`."""
