"""Post-training quantization: of a float model, or of a quantized one to fewer bits."""

from .calibration import Calibration, calibrate
from .narrowing import Widths, narrow

__all__ = ["Calibration", "Widths", "calibrate", "narrow"]
