"""What a keeper does with tiles: fetch them in turn, copy them, and check the other keepers."""
