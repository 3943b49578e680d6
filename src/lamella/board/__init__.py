"""The live page: runs as they train, searches, and models to try."""

from lamella.board.server import Board

__all__ = ["Board"]
