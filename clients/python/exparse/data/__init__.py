"""Files: finding them, reading their records, and datasets."""
