"""TFRecord files as Arrow tables."""
