"""The clients of a server."""
