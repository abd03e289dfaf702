"""Compares a model, `before`, with its rewritten form, `after`.

`proof.py` proves the outputs' types equal by value numbering, and `runs.py` compares their values in real runs.
"""
