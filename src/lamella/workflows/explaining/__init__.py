"""Sharing out an answer among the parts of its example."""
