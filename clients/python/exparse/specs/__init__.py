"""Feature specs, and the configs that are made of them."""
