"""From a graph and a request to a circuit, by the blocks' own predictions and with no tool run."""
