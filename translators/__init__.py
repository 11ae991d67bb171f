"""From one language to another, without I/O."""
