"""The description of an evaluation: settings, and the files that hold them."""
