"""Even several measures at once, copying little.

If partitions could be split, this would be a linear program in which only the bands tie one partition to another. Give
each broker a price for each measure, and the program falls apart: each partition takes the legal set and leader that
cost it least. So `prices` finds the prices at which those choices meet the bands, `rounding` turns the split choices
into whole ones, and `trades` mends what rounding disturbed. The same prices prove the bound.

Nothing here calls on BLAS, whose sums can depend on its number of threads, and every draw is a hash of a row's number.
So the same task always gives the same sets.
"""
