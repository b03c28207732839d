"""Serve a file of places as an OGC API Features collection."""
