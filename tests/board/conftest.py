import pytest
from runs import HOSTILE, hostile_table, recorded

import lamella as lm
from lamella.board import Board
from lamella.report import Report


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    """Two runs, of which one has a report; a search; models of digits, rows and arrays; and a model outside."""
    import optuna

    folder = tmp_path_factory.mktemp("board") / "served"
    folder.mkdir()
    recorded(folder / "runs" / "plain", validation=0.2).save(folder / "arrays.lamella")
    lm.load(folder / "arrays.lamella").save(folder.parent / "outside.lamella")

    data, run = hostile_table(folder / "table.csv"), folder / "runs" / "<b>&name=x"
    net = recorded(run, data=data, validation=0.2)
    net.save(folder / "rows.lamella")
    report = Report(net, data, run=run, title=HOSTILE[0])
    report.publish()
    report.save(folder / "report.html")

    net = lm.Network([lm.Dense(64), lm.Output()], updater=lm.Adam(0.003), threads=1)
    net.fit(lm.datasets.digits()[0], epochs=4)
    net.save(folder / "digits.lamella")

    study = optuna.create_study(storage=f"sqlite:///{folder}/search.db", direction="maximize")
    rates = {"rate": optuna.distributions.FloatDistribution(1e-4, 1, log=True)}
    for rate, value in [(0.001, 0.5), (0.01, 0.875), (0.1, 0.75)]:
        study.add_trial(optuna.trial.create_trial(params={"rate": rate}, distributions=rates, value=value))
    study.add_trial(optuna.trial.create_trial(state=optuna.trial.TrialState.FAIL))
    return folder


@pytest.fixture(scope="module")
def board(folder):
    with Board(folder, port=0) as board:
        yield board
