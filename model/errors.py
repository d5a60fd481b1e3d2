"""The errors that a user can act on. The command line prints them without a traceback."""


class SedgenError(Exception):
    """Bad input, or a request that cannot be met. The message names the cause."""


class LayerError(SedgenError):
    """A layer that sedgen cannot take."""

    def __init__(self, layer: str, problem: str) -> None:
        super().__init__(layer, problem)
        self.layer = layer
        self.problem = problem

    def __str__(self) -> str:
        return f"layer '{self.layer}': {self.problem}"
