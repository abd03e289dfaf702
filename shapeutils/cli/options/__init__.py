"""What the commands take: options, and the model that they name."""
