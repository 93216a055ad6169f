"""How a model does on what it never saw: splits, scores and the test against the naive comparators."""
