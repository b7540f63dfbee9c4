"""The one door to a cluster, for the commands, `watch`, Python programs and the tests.

`session` owns the connection, the lease, the journal, signals and endings. Each other thing that a user can do has a
file. One that changes a cluster comes in two halves: `prepare` looks and checks, and returns what would be done; that
value's `run` does it. Nothing here prints: what there is to say is returned, told as an event, or raised.
"""
