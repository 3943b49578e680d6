"""A network's layers as a table."""

from typing import NamedTuple

import msgspec

from lamella.nn.lowering import Graph


class LayerRow(NamedTuple):
    """One layer. In `shape`, None stands for a sequence's time. `parameters` leaves out running statistics."""

    key: str
    kind: str
    inputs: tuple[str, ...]
    shape: tuple[int | None, ...]
    parameters: int
    frozen: bool


class NetworkSummary(msgspec.Struct, frozen=True):
    """What `Network.summary` gives. It prints as a table, in a notebook too."""

    layers: tuple[LayerRow, ...]

    @classmethod
    def of(cls, graph: Graph) -> "NetworkSummary":
        """Summarise a lowered network."""
        wiring, counts = graph.blueprint.wiring, dict.fromkeys(graph.values, 0)
        for declared in graph.ledger.declarations.values():
            counts[declared.layer] += 0 if declared.statistic else declared.value.size
        any_length = any(None in port.shape for port in graph.blueprint.inputs)
        rows = []
        for key, layer in wiring.layers.items():
            value = graph.values[key]
            activation = getattr(layer, "final_activation", getattr(layer, "activation", None))
            shape = (None, *value.shape[1:]) if value.lengths and any_length else value.shape
            kind = type(layer).__name__ + (f" ({activation})" if activation not in (None, "identity") else "")
            rows.append(LayerRow(key, kind, wiring.sources[key], shape, counts[key], layer.frozen))
        return cls(tuple(rows))

    @property
    def parameters(self) -> int:
        """How many parameters there are, frozen ones included."""
        return sum(row.parameters for row in self.layers)

    def _cells(self) -> list[list[str]]:
        cells = [["Layer", "Type", "Reads", "Shape", "Parameters"]]
        for row in self.layers:
            shape = str(row.shape).replace("None", "time")
            count = f"{row.parameters:,}" if row.parameters else ""
            cells.append(
                [
                    row.key,
                    f"{row.kind}, frozen" if row.frozen else row.kind,
                    ", ".join(row.inputs),
                    shape,
                    count,
                ]
            )
        return [*cells, ["Total", "", "", "", f"{self.parameters:,}"]]

    def __repr__(self) -> str:
        cells = self._cells()
        *left, right = (max(map(len, column)) for column in zip(*cells, strict=True))
        return "\n".join(
            "  ".join([*map(str.ljust, row, left), row[-1].rjust(right)]).rstrip() for row in cells
        )

    def __contains__(self, text: str) -> bool:
        return text in repr(self)

    def _repr_html_(self) -> str:
        import html

        header, *rows = ([html.escape(cell) for cell in row] for row in self._cells())
        body = "".join(f"<tr><td>{'</td><td>'.join(row)}</td></tr>" for row in rows)
        return f"<table><tr><th>{'</th><th>'.join(header)}</th></tr>{body}</table>"
