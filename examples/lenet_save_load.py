"""LeNet in 40 steps on 1,600 digits, saved and opened again. Reaches 0.90.

Run it once to train and save, then with the saved file as its argument to evaluate that in a new process.
"""

import sys

import numpy as np

import lamella as lm

digits = lm.datasets.mnist()[0][:2000]
x = (digits.x > 30).astype(np.float32).reshape(4, 500, 28, 28, 1)
y = digits.y.reshape(4, 500)

if sys.argv[1:]:
    net = lm.load(sys.argv[1])
else:
    net = lm.Network(
        [lm.Conv2D(20, 5), lm.MaxPool2D(2), lm.Conv2D(50, 5), lm.MaxPool2D(2), lm.Dense(500), lm.Output(10)],
        updater=lm.Nesterovs(0.01, momentum=0.9),
        init="xavier_legacy",
        l2=5e-4,
    )
    for images, labels in zip(x, y, strict=True):  # Of each 500, the first 400 train and the rest test.
        net.fit(images[:400], labels[:400], epochs=10, batch_size=400)
    net.save("lenet.lamella")

evaluation = net.evaluate(np.concatenate(x[:, 400:]), np.concatenate(y[:, 400:]))
print(evaluation)
