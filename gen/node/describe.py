"""A node's messages, for people."""

from ...model.frontend.protocol import Alarm, Level, Message

BUFFERS = {"bits": "PDM bits", "coarse": "80 kHz samples", "samples": "16 kHz samples", "text": "UART bytes"}


def describe(message: Message) -> str:
    if isinstance(message, Level):
        notes = ["no signal from the microphone"] * (message.decibels == 0) + [
            "samples were lost"
        ] * message.overrun
        return f"{message.start:10.2f} s  {message.decibels:.1f} dB(A)" + "".join(
            f"; {note}" for note in notes
        )
    if isinstance(message, Alarm):
        return f"{message.onset:10.2f} s  {message.label} begins"
    return (
        f"{message.offset:10.2f} s  {message.label} ends: from {message.onset:.2f} s, peak {message.peak:.2f}"
    )
