"""Records the launches of a function once, and makes them in one native call from then on."""
