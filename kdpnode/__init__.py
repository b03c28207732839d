"""Ask a location service what is near you without telling it who or where you are."""

__version__ = "0.2.0"
