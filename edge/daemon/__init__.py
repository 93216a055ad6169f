"""The running station: the loop around the engine, and all that touches the outside."""
