"""From what users have to parts that cannot leak."""
