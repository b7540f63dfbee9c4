# One cluster over two data centres. Each keeps two replicas, so that either can be lost, and dc1 leads.
version: 1

brokers:
  - match: {rack: "dc1-*"}
    labels: {dc: dc1}
  - match: {rack: "dc2-*"}
    labels: {dc: dc2}

rules:
  - name: two-in-each
    topics: ["*"]
    replicas: {by: dc, counts: {dc1: 2, dc2: 2}}
    min_isr: {min: 2}
  - name: lead-from-dc1
    topics: ["*"]
    except: ["dc2.*"]
    leader: {dc: dc1}
    severity: warning
