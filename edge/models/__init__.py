"""The mathematics: each model is defined here once, and training only finds its parameters."""
