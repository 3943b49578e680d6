"""The ops that layers are made of, with their shape rules. Engines run these and never see a layer."""
