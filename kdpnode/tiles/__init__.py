"""The tile format: how places are cut into tiles, stored and checked."""
