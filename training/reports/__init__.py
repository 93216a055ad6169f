"""The report.html that comes with a fresh model."""
