"""Filters, which give a new picture for each frame: the chain and the built-ins."""
