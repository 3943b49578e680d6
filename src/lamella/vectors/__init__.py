"""Word and document vectors: learning them, using them, and their files."""

from lamella.vectors.reading import read_vectors
from lamella.vectors.word_vectors import WordVectors

__all__ = ["WordVectors", "read_vectors"]
