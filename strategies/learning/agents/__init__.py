"""The sleeves and policies that act on observations: their inputs, actions and rewards."""
