"""A seeded fault run over real servers and workers, and a checker of its history."""
