"""Word and document vectors: learning them, using them, and their files."""

from lamella.vectors.document_vectors import DocumentVectors
from lamella.vectors.reading import read_vectors
from lamella.vectors.word2vec import Doc2Vec, Word2Vec
from lamella.vectors.word_vectors import WordVectors

__all__ = ["Doc2Vec", "DocumentVectors", "Word2Vec", "WordVectors", "read_vectors"]
