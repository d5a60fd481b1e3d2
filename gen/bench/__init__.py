"""`make bench`: one module a topic, each with `measure()`."""
