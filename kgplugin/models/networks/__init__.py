"""Neural networks that read the graph around an entity. All but `kinds` and `saved` need torch."""
