"""Results as tables, figures, a page and exports."""
