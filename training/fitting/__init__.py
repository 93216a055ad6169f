"""The mathematics that finds a model's parameters. The models themselves are defined in `edge.models`."""
