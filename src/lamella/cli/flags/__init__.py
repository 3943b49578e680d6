"""The flags that commands share. Each group is a dataclass, whose docstring is its help."""
