"""The analyzer protocol and the built-in analyzers."""
