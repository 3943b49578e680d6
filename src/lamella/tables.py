"""Helpers for tables, under one short name."""

from lamella.data.tables.conform import conform
from lamella.data.tables.describe import describe, describe_text
from lamella.data.tables.read import read_text
from lamella.data.tables.write import write_csv

__all__ = ["conform", "describe", "describe_text", "read_text", "write_csv"]
