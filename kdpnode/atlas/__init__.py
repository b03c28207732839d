"""The way of a tile: from a provider, through keepers and a head, to a device's atlas."""
