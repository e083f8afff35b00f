"""Dask graphs and the collections that users hold."""
