"""The analyses of Ganitano (2019), each a section of the report. None of them bears on the model."""
