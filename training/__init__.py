"""The offline side of opstate: studies in, proven models out."""
