# Personal data stays on brokers in the EU, and on the EU's cluster, whatever MirrorMaker 2 calls its copies.
version: 1

clusters:
  eu:
  us:

mirrors:
  aliases: [eu, us]

brokers:
  - match: {rack: "eu-*"}
    labels: {region: eu}
  - match: {rack: "us-*"}
    labels: {region: us}

rules:
  - name: personal-data-in-the-eu
    topics: ["pii.*"]
    only_clusters: [eu]
    only: {region: eu}
