"""From a recipe and labelled recordings to a detector."""
