"""Answering over HTTP: what `lamella serve` is made of, and what the board shares with it."""
