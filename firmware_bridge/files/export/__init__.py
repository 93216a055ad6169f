"""Recordings for other tools: as MNE's Raw objects and DataFrames, and as FIF, EDF and BIDS."""
