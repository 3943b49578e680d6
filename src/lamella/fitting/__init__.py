"""From a plan and data to a trained model: one network, or the members of an ensemble side by side."""
