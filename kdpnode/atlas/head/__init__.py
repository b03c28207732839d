"""What a cohort's head does with tiles: want them for all its members, and pass them on."""
