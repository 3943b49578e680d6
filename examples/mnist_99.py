"""MNIST to 99% test accuracy in one epoch. The benchmark times this recipe."""

import lamella as lm

EPOCHS, BATCH_SIZE = 1, 256


def network(seed=0):
    layers = [
        lm.Conv2D(24, 5),
        lm.MaxPool2D(2),
        lm.Conv2D(32, 3),
        lm.MaxPool2D(2),
        lm.Dense(256),
        lm.Output(10, label_smoothing=0.1),
    ]
    updater = lm.Adam(lm.OneCycle(0.01), beta1=0.7, beta2=0.9)
    return lm.Network(layers, updater=updater, init="xavier", preprocess=lm.Standardize(), seed=seed)


if __name__ == "__main__":
    train, test = lm.datasets.mnist()
    net = network()
    history = net.fit(train, epochs=EPOCHS, batch_size=BATCH_SIZE)
    print(f"Accuracy {net.evaluate(test).accuracy:.4f} after {history.seconds:.1f} seconds of training.")
