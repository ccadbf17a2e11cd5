"""Predicted answers: beam search over a link model."""
