"""A small convolutional network reaches 0.994 on MNIST in two epochs."""

import lamella as lm


def block(filters, kernel):
    return [lm.Conv2D(filters, kernel, activation="identity", bias=False), lm.BatchNorm(activation="relu")]


train, test = lm.datasets.mnist()
net = lm.Network(
    [
        lm.Augment(shift=0.05, rotation=6, zoom=0.06),
        lm.Conv2D(16, 5),
        lm.MaxPool2D(2),
        *block(32, 3),
        *block(48, 3),
        lm.MaxPool2D(2),
        lm.Dense(128, "identity", bias=False),
        lm.BatchNorm(activation="relu"),
        lm.Output(10, label_smoothing=0.1),
    ],
    updater=lm.Adam(lm.OneCycle(0.006, warmup=0.2)),
    weight_decay=0.05,
)
net.fit(train, epochs=2, batch_size=64, listeners=[lm.ProgressBar()])
evaluation = net.evaluate(test)
print(evaluation)
