"""Fewer stray copies. A copy is served if its rack holds a replica that it could copy from, and otherwise it strays.

`search` runs the rounds, `walks` finds chains of swaps, `strays` judges and makes them, and `allowances` limits them.
"""
