"""A node's home, and files that stay private and survive a crash."""
