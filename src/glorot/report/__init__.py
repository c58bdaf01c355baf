"""The table, claims, figures and page that compare runs with the paper. Nothing here trains."""
