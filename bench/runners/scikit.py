"""scikit-learn's MLPClassifier, with a round as one `partial_fit` and the check for NaN turned off."""

import numpy as np
import sklearn
from sklearn.neural_network import MLPClassifier

from bench.runners import Base

sklearn.set_config(assume_finite=True)


class Runner(Base):
    def __init__(self, job):
        super().__init__(job)
        dense, updater = [step for step in job.steps if step.kind == "dense"], job.updater
        if updater.type_name() == "adam":
            rule = {
                "solver": "adam",
                "beta_1": updater.beta1,
                "beta_2": updater.beta2,
                "epsilon": updater.eps,
            }
        else:
            rule = {"solver": "sgd", "momentum": updater.decays[0]}
        self.model = MLPClassifier(
            [step.layer.units for step in dense[:-1]],
            job.steps[1].kind,
            alpha=job.spec["l2"] * job.batch,  # It divides the penalty by the batch's size.
            batch_size=job.batch or 1,
            learning_rate_init=updater.lr,
            shuffle=False,
            **rule,
        )
        # Only a first step makes it allocate weights, which are then replaced along with the updater.
        rows = job.x[: job.batch or 1]
        self.model.partial_fit(rows, np.zeros(len(rows), int), classes=np.arange(dense[-1].layer.units))
        self.model.coefs_ = [job.params[f"{step.name}.weight"].copy() for step in dense]
        self.model.intercepts_ = [job.params[f"{step.name}.bias"].copy() for step in dense]
        del self.model._optimizer

    def train(self, order):
        rows = order.ravel()
        self.model.partial_fit(self.x[rows], self.job.y[rows])

    def forward(self, x):
        return self.model.predict_proba(x)
