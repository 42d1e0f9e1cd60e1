"""The supervisor, which never imports torch, and the child that measures for it."""
