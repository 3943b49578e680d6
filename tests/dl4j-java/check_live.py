"""Lamella against the real DL4J. `make test-dl4j` runs this file; its name keeps it out of `make test`."""

import dl4j_java
import numpy as np
import pytest
from dl4j_exports import EXPORTS, trained
from dl4j_recordings import FAULTY_STEPS, TOLERANCE, Recording, add_arrays, check_recording

pytestmark = pytest.mark.parametrize("release", dl4j_java.RELEASES, scope="module")


@pytest.fixture(scope="module")
def replayed(release, tmp_path_factory):
    """A folder of what Lamella wrote, which DL4J has opened, run and trained on, and DL4J's complaints."""
    folder = tmp_path_factory.mktemp("written")
    for name in EXPORTS:
        net, x, y = trained(name)
        net.save(folder / f"{name}.zip")
        add_arrays(folder / f"{name}.zip", x=x, y=y)
    return folder, dl4j_java.run(release, "replay", folder)


@pytest.mark.parametrize("name", EXPORTS)
def test_dl4j_runs_and_trains_on_what_lamella_writes(release, replayed, name):
    folder, complaints = replayed
    assert not [line for line in complaints.splitlines() if line.startswith(f"{name}.zip")]
    recording, (net, _, _) = Recording(folder / f"{name}.zip"), trained(name)
    recording.check_answers(net, recording.before)
    if EXPORTS[name].trains and (release, name) not in FAULTY_STEPS:
        np.testing.assert_allclose(recording.train(net), recording.scores, **TOLERANCE)
        recording.check_answers(net, recording.after)


def test_lamella_follows_fresh_recordings(release, tmp_path):
    assert dl4j_java.run(release, "record", tmp_path) == ""
    fresh = sorted(tmp_path.iterdir())
    assert [path.name for path in fresh] == sorted(
        path.name for path in (dl4j_java.RECORDED / release).iterdir()
    )
    for path in fresh:
        check_recording(path, release)
