"""opstate's own recordings: XDF files that hold the engine's inputs in order, and what was published.

The daemon writes them, so nothing here imports a heavy library.
"""
