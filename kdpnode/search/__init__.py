"""Answer queries from tiles. Nothing here touches the network."""
