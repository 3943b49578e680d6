"""Data that is read a piece at a time, because it does not fit in memory."""
