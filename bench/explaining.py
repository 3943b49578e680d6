"""`explain` beside SHAP's model-agnostic explainers: the time that each needs for the same error.

All play one game: the same network, on one thread, and the same 64 background rows. The error is against shares from
200 times the usual work. Usage: python -m bench.explaining TABLE TARGET
"""

import argparse
import time
from pathlib import Path

import numpy as np
import shap

import lamella as lm
from bench import markdown
from lamella.workflows.notes import portrait_of


def timed(work):
    began = time.process_time()
    return np.array(work()), time.process_time() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, help="a table without dates")
    parser.add_argument("target", help="numbers, or two classes")
    parser.add_argument("--examples", type=int, default=10)
    options = parser.parse_args()
    trained = lm.workflows.train(options.table, target=options.target, threads=1)
    network, examples = trained.network, trained.test[: options.examples]
    typical, columns = portrait_of(network).typical(), examples.shape[1]
    # The peer gets the network without any of its checks.
    predictor, port = network._model.predictor(()), network.blueprint.outputs[0]

    def answer(x):
        output = predictor({network.blueprint.inputs[0].name: np.ascontiguousarray(x)})[0]
        return port.in_own_units(output)[:, -1].astype(float)

    def ours(effort):
        found = lm.workflows.explain(network, examples, effort=effort)
        return [list(example.shares.values()) for example in found.examples]

    permutation = shap.PermutationExplainer(answer, shap.maskers.Independent(typical, len(typical)), seed=0)
    kernel, sampling = shap.KernelExplainer(answer, typical), shap.SamplingExplainer(answer, typical)
    peers = {
        "PermutationExplainer": lambda n: (
            permutation(examples.x, max_evals=n * (2 * columns + 1), silent=True).values
        ),
        "KernelExplainer": lambda n: kernel.shap_values(
            examples.x, nsamples=n * 2 * columns, l1_reg=False, silent=True
        ),
        "SamplingExplainer": lambda n: sampling.shap_values(
            examples.x, nsamples=n * 1024, min_samples_per_feature=20, silent=True
        ),
    }
    np.random.seed(0)
    truth = np.array(ours(200))

    def error(shares):
        return np.linalg.norm(shares - truth) / np.linalg.norm(truth)

    shares, seconds = min((timed(lambda: ours(1)) for _ in range(3)), key=lambda pair: pair[1])
    wanted, each = error(shares), seconds / len(examples)
    lines = [["Lamella", f"{wanted:.2%}", markdown.duration(each), ""]]
    for name, peer in peers.items():
        peer(2)  # It compiles on first use.
        tried = []
        for size in 2 ** np.arange(1, 9):
            shares, seconds = timed(lambda peer=peer, size=size: peer(int(size)))
            tried.append((error(shares), seconds / len(examples)))
            if tried[-1][0] <= wanted or tried[-1][1] > 100 * each:
                break
        reached, needed = tried[-1]
        if (
            reached <= wanted and len(tried) > 1
        ):  # Between its last two settings, it would have just that error.
            (errors, times), reached = np.log(tried[:-3:-1]).T, wanted
            needed = np.exp(np.interp(np.log(wanted), errors, times))
        lines.append([name, f"{reached:.2%}", markdown.duration(needed), markdown.ratio(needed / each)])
    print(markdown.table(["Explainer", "Error", "An example", "Times as long"], lines))


if __name__ == "__main__":
    main()
