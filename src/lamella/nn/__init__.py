"""Immutable descriptions of a network, and how they lower to a graph of ops."""
