"""What the files of `backends` are made of, and the choice among their backends."""
