"""MNIST to 99% test accuracy, in one pass over part of the training set. The benchmark times this recipe."""

import lamella as lm

ROWS, BATCH_SIZE = 38_400, 128


def network(seed=0):
    layers = [
        lm.Conv2D(16, 5),
        lm.MaxPool2D(2),
        lm.Conv2D(32, 3),
        lm.MaxPool2D(2),
        lm.Dense(256),
        lm.Output(10, label_smoothing=0.2),
    ]
    updater = lm.Adam(lm.OneCycle(0.007, warmup=0.15), beta1=0.7, beta2=0.9)
    return lm.Network(layers, updater=updater, init="xavier", seed=seed)


if __name__ == "__main__":
    train, test = lm.datasets.mnist()
    net = network()
    history = net.fit(train[:ROWS], batch_size=BATCH_SIZE)
    print(f"Accuracy {net.evaluate(test).accuracy:.4f} after {history.seconds:.1f} seconds of training.")
