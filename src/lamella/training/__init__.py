"""The epoch loop and what listens to it. It sees engines only through their protocol."""
