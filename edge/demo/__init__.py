"""The simulated operator, and the demo that runs a station around it."""
