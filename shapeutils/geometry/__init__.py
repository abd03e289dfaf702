"""The size arithmetic that frameworks share."""
