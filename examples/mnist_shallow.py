"""MNIST by plain gradient descent from large weights, after a TensorFlow tutorial. Reaches 0.94.

Usage: python mnist_shallow.py FOLDER, where the folder holds MNIST's four .gz files.
"""

import sys
from pathlib import Path

import numpy as np

import lamella as lm

folder = Path(sys.argv[1] if sys.argv[1:] else sys.exit(__doc__))
train = lm.read_idx(folder / "train-images-idx3-ubyte.gz", folder / "train-labels-idx1-ubyte.gz")[5000:]
test = lm.read_idx(folder / "t10k-images-idx3-ubyte.gz", folder / "t10k-labels-idx1-ubyte.gz")

net = lm.Network(
    [lm.Dense(1000, bias=0.01), lm.Output(10, bias=0.01)],
    updater=lm.Sgd(0.05),
    init=lm.Normal(std=1),
    preprocess=lm.Rescale(1 / 255),
)
one_hot = np.eye(10)[train.y]
history = net.fit(train.x, one_hot, epochs=10, batch_size=128)
print(f"The loss fell from {history.scores[0]:.1f} to {history.scores[-100:].mean():.2f}.")
evaluation = net.evaluate(test)
print(evaluation)
