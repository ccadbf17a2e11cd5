"""What a variable can hold, and the two languages' operators and functions, on columns."""
