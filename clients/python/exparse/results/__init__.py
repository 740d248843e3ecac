"""What a parse gives, and its conversions."""
