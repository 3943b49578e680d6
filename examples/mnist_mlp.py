"""MNIST with one hidden layer of 1,000 units, after the DL4J tutorial. Reaches 0.97."""

import lamella as lm

train, test = lm.datasets.mnist()
net = lm.Network(
    [lm.Dense(1000, activation="relu"), lm.Output(10)],
    updater=lm.Nesterovs(0.006, momentum=0.9),
    init="xavier",
    l2=1e-4,
    seed=123,
)
net.fit(train, epochs=15, batch_size=128, listeners=[lm.ScoreListener(every=500)])
evaluation = net.evaluate(test)
print(evaluation)
