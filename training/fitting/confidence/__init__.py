"""Fitting a site's model of decision confidence."""
