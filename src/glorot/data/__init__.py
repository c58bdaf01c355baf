"""Data sources: Shapeset-3×2, the published data sets, and users' own files."""
