"""Drawing that runs, `inspect` and the report share."""
