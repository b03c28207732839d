"""The lab's users: real and made-up tracks, hour by hour."""
