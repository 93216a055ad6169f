"""Readers of the public data sets, from which the shipped models are built and on which they are scored."""
