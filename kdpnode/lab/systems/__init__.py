"""The systems that the lab compares."""
