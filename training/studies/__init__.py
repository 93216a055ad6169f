"""Recordings of people with their labels, and the features that the engine computes from them."""
