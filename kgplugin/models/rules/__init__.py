"""Rules with confidences: what they are, and what they say about a question."""
