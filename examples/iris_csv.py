"""A classifier from a CSV file, after the DL4J tutorial. Reaches 0.90 on a held-out third.

Usage: python iris_csv.py iris.txt, a file of four measurements and a label to a line.
"""

import sys

import lamella as lm

train, test = lm.read_table(sys.argv[1] if sys.argv[1:] else sys.exit(__doc__), target=4).split(test=1 / 3)
net = lm.Network(
    [lm.Dense(100, activation="tanh"), lm.Dense(50, activation="tanh"), lm.Output(3)],
    preprocess=lm.Standardize(),
    updater=lm.Sgd(0.01),
    init="xavier",
    l1=1e-4,  # The tutorial's 0.3 erases the weights, and its network predicts one class.
    l2=1e-3,
    clip=lm.UnitNorm(),
)
net.fit(train, epochs=1000, batch_size=len(train), listeners=[lm.ScoreListener(every=100)])
evaluation = net.evaluate(test)
print(evaluation)
