"""What a device does with tiles: hold those round its anchor, and answer from them."""
