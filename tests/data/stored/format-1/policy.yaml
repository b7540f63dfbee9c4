version: 1
clusters: {eu: , us: }
mirrors: {aliases: [eu, us]}
brokers:
  - {match: {rack: [a, b]}, labels: {dc: one}}
  - {match: [5], labels: {dc: two}}
rules:
  - {name: "poc \\ é", topics: "poc_?*", never: {rack: b}, leader: [1, 5]}
  - name: payments
    topics: ["pay.*"]
    except: ["*.test"]
    factor: {min: 3}
    min_isr: {min: 2}
    replicas: {by: dc, counts: {one: 2, two: 1}}
  - {name: residency, topics: ["pii.*"], only_clusters: [eu]}
  - {name: fast, topics: [ticks, "no such*"], only: [4, 6], dedicated: true}
  - {name: spread, topics: ["t-[!a-z]"], spread: {by: rack, max: 1}}
  - {name: elsewhere, topics: ["*"], clusters: [eu], factor: 5}
  - {name: advice, topics: ["*"], only: [1], severity: warning}
