"""What each of two real processes does for scaling/test_together.py. It prints what came of each case, as JSON."""

import json
import sys

import numpy as np

import lamella as lm
from lamella.data import chunks


def network(engine="native", **settings):
    layers = [lm.Dense(8), lm.BatchNorm(), lm.Dropout(0.2), lm.Output()]
    return lm.Network(layers, updater=lm.Nesterovs(0.02), engine=engine, **settings)


def streamed(net, folder, listeners=(), **team):
    stream = lm.stream_table(folder, holdout=0.1, buffer=200, **team)
    history = net.fit(stream, epochs=2, batch_size=51, validation=stream.held_out, listeners=listeners)
    return [*history.scores.tolist(), history.validation[-1]["loss"]]


def cases(team):
    net, other = network(lm.Jax("all")), team.rank == 1
    yield lambda: streamed(net, f"share{team.rank}", [lm.Checkpoint(f"rank{team.rank}.lamella")], team=team)
    yield lambda: net.classes
    stream = lm.stream_table(f"share{team.rank}", team=team)[::3]
    rows = lm.Dataset(stream.x, stream.y, schema=stream.schema)

    class Stop:
        every = 3

        def on_step(self, run):
            if other:
                run.stop("rank 1 has had enough")

    yield lambda: net.fit(rows, epochs=100, batch_size=51, listeners=[Stop()]).stopped
    yield lambda: net.step
    yield lambda: net.fit(rows[other:], batch_size=51)
    many = rows[np.arange(4000) % len(rows)]
    many.x[1, 0] += other  # The check before training passes over this row.
    yield lambda: net.fit(many, batch_size=51)
    yield lambda: net.fit(rows, batch_size=51 + other)
    yield lambda: net.fit(rows.x, rows.y[: -1 if other else None])
    yield lambda: net.fit(lm.stream_table("whole", buffer=100 + 100 * other), batch_size=51)
    yield lambda: lm.Network.from_spec({"layers": ["output"], "ensemble": 2}, engine=lm.Jax("all")).fit(rows)
    net.set_params({"0.bias": np.full(8, team.rank)})
    yield lambda: net.fit(rows, batch_size=51)


if __name__ == "__main__":
    chunks.CHUNK_BYTES = 4000
    outcomes = []
    for case in cases(lm.join_processes(sys.argv[1], 2, int(sys.argv[2]))):
        try:
            outcomes.append(case())
        except lm.LamellaError as error:
            outcomes.append(str(error))
    print(json.dumps(outcomes))
