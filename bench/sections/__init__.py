"""The parts of the benchmark. Each has `measure(options)`, which gives plain data, and `report(data)`."""
