"""Lamella against other libraries on one machine. Run `python -m bench --help` from the repository's root."""
