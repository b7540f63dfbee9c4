"""Where replicas should live, and the bounds that prove it.

A request becomes a `problem`, `solve` turns that into a `solution`, and `proposal` turns the solution into a plan with
its figures. `measures` says what load each broker should carry, and `bounds` what no plan can beat. A file in `goals`
chooses among the methods in `search`, `log_dirs` places replicas within a broker, and `explain` words the reasons.

Words that are used throughout:

    row       a partition, by its position in the snapshot's table
    broker    a position in the table's list of brokers, unless it is called an id
    sets      a matrix with the replica list of each row, filled up with NONE
    origin    the sets before the plan
    slot      one place in one replica list, numbered across rows
    shape     the rules that a partition's replica set must meet; many partitions have the same one
    swap      one broker, the taker, replaces another, the giver, in one slot
    copy      a replica on a broker that is not in the row's origin; each is one move
    home      a broker in a row's origin; a replica that returns there needs no copy
    fragile   a partition whose factor is below its min ISR
"""
