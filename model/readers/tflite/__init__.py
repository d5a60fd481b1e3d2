"""TFLite int8 models, with the arithmetic of the interpreter's reference kernels."""
