"""A local page that shows an answer beside what the device's heads and the provider saw."""
