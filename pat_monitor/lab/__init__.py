"""A lab value's whole life, and people's actions on corrections. It decides, and does no I/O."""
