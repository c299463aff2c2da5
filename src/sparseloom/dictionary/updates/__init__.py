"""How atoms are fitted to codes. Each way takes a `pull` towards the old atoms, as if signals had asked for them."""
