"""Inference over graphs of any framework: order, scopes, symbols, loops and the result."""
