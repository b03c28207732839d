"""Attackers. Each is a plain function of what its position lets it see."""
