"""The gateware around a network, from the microphone pin to the UART. `model.frontend` has its twins."""
