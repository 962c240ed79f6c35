"""Other games, made by swapping the core's parts. The core knows none of them."""
