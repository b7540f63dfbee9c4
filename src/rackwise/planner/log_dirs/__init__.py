"""Which log dir each replica is in, on the brokers that have several.

The brokers are chosen first, by the other searches. `exchange` then changes which replicas leave a broker, so that they
leave its fullest disks. `placing` finds a disk for each replica that needs one, `evening` copies between the disks of a
broker, and `naming` turns disks into log dirs. `layout` says what there is, and `shares` what each disk should hold.

    disk      one file system, with the log dirs of one broker that are on it
    drained   a replica in a log dir that --remove-log-dir names
    stranded  a drained replica on a broker with a failed log dir, where Kafka copies nothing between dirs
    arrival   a replica that is copied wherever it goes, because it is new on its broker or drained
    spill     a drained replica that goes to another broker, because no disk of its own can hold it
"""
