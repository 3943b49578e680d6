"""The engine that interprets a graph with jax.numpy."""
