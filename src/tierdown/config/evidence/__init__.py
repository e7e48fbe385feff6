"""Measured results: trials in CSV files, their totals, and the sources that the user and the package keep."""
