# The brokers with fast disks hold the market data, and nothing else.
version: 1

brokers:
  - match: [1, 2, 3]
    labels: {disk: hdd}
  - match: [4, 5, 6]
    labels: {disk: nvme}

rules:
  - name: fast-disks
    topics: ["ticks*"]
    only: {disk: nvme}
    dedicated: true
    factor: {min: 3}
