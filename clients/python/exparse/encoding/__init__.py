"""From columns of features to serialized records."""
