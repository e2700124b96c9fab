"""Convert any input to checked arrays, once."""
