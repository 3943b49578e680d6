"""What the readers of DL4J, Keras and ONNX files share.

All three append layers to a `Builder`, name what they refuse with `blamed`, and end with `assemble` and `described`.
"""
