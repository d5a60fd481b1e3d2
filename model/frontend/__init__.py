"""The integer twins of the gateware around a network, from the microphone pin to the UART."""
