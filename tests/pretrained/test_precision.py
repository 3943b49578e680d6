import pytest

import lamella as lm
from lamella import workflows


@pytest.mark.parametrize("engine", ["native", "jax"])
def test_a_spec_with_a_backbone_takes_the_precision(engine, photos, tiny):
    spec = workflows.prepare(photos, backbone=tiny).spec
    net = lm.Network.from_spec(spec, engine=engine, precision="bfloat16")
    plain = lm.Network([lm.Output(2)], engine=engine, precision="bfloat16")
    assert net._model.placement == plain._model.placement
    with pytest.raises(lm.SpecError, match="precision"):
        lm.Network.from_spec(spec, engine=engine, precision="half")
