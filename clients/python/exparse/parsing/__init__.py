"""The parse functions, and their arguments."""
