"""Plan a run, carry it out in worker processes, and keep what is finished."""
