"""Keras's model files, read without Keras. docs/keras.md describes what opens.

container (through hdf5) → topology (through conf), which places the weights → readers, which fill a builder.
"""
