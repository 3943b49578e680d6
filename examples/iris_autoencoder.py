"""An autoencoder squeezes Iris's four measurements into two, and the species part by themselves."""

import lamella as lm

iris = lm.datasets.iris()
net = lm.Network(
    [lm.Dense(2, activation="tanh"), lm.Output(4, loss="mse", activation="tanh")],
    preprocess=lm.MinMax(-1, 1),
    updater=lm.Sgd(0.03),
    init="xavier",
    l2=1e-4,
)
net.fit(iris.x, iris.x, epochs=1000, batch_size=150, listeners=[lm.ScoreListener(every=50)])
evaluation = net.evaluate(iris.x, iris.x)
print(evaluation)

codes = net.activations(iris.x, 0)
title, units = "Iris, as a 4-2-4 autoencoder sees it", ["First hidden unit", "Second hidden unit"]
lm.charts.scatter(codes, iris.y, title=title, columns=units, legend="Species").save("iris.png")
