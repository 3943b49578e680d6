"""Deeplearning4j's model files, read and written without Java. docs/dl4j-files.md describes both ways.

Reading: container → topology (through dialects and conf) → shapes → readers, which fill a builder →
translation → pieces. Writing lists DL4J's layers, then reads that list back to learn where each number goes.
"""
