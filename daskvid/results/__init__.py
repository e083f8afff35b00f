"""Datasets, tables and pictures made from analyzers' rows."""
