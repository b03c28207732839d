"""Fetch places from location services."""
