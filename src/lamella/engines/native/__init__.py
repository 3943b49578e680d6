"""The engine of our own: Python plans a step as a flat list of kernel calls, and C++ runs it."""
