package io.rackwise;

import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.Set;
import org.apache.kafka.server.policy.CreateTopicPolicy.RequestMetadata;

/** An exported policy. */
final class Rules {
    static final Rules NONE = new Rules(List.of(), List.of());

    private final List<Rule> rules;
    private final List<String> mirrorPrefixes;

    private Rules(List<Rule> rules, List<String> mirrorPrefixes) {
        this.rules = rules;
        this.mirrorPrefixes = mirrorPrefixes;
    }

    static Rules parse(byte[] content) throws IOException {
        Properties file = new Properties();
        file.load(new ByteArrayInputStream(content));
        if (!"1".equals(file.getProperty("format")) || file.getProperty("rules") == null) {
            throw new IOException("it is cut short, or is not in format 1");
        }
        List<Rule> rules = new ArrayList<>();
        for (int n = 0; n < Integer.parseInt(file.getProperty("rules").trim()); n++) {
            rules.add(new Rule(file, "rule." + n + "."));
        }
        return new Rules(rules, Rule.words(file.getProperty("mirror.prefixes", "")));
    }

    /** Why the topic may not be created, or null. */
    String refusal(RequestMetadata request) {
        Map<Integer, List<Integer>> assignment = request.replicasAssignments();
        boolean automatic = assignment == null || assignment.isEmpty();
        int factor = automatic ? request.replicationFactor() : assignment.values().iterator().next().size();
        int partitions = automatic ? request.numPartitions() : assignment.size();
        String minIsr = request.configs() == null ? null : request.configs().get("min.insync.replicas");
        Set<String> names = originals(request.topic());

        String reason = null;
        int goodFactor = factor;
        int goodMinIsr = 0;
        for (Rule rule : rules) {
            boolean covered = rule.covers(names);
            if (covered && rule.onlyClusters != null) {
                return "Under rule '" + rule.name + "', " + request.topic() + " may exist only on "
                        + rule.onlyClusters + ".";
            }
            String objection = rule.objection(covered, factor, minIsr, automatic ? null : assignment.values());
            if (reason == null && objection != null) {
                reason = "Under rule '" + rule.name + "', " + objection + ".";
            }
            if (covered) {
                goodFactor = rule.factor.nearest(goodFactor);
                goodMinIsr = rule.minIsr == Rule.ANY ? goodMinIsr : rule.minIsr.nearest(goodMinIsr);
            }
        }
        if (reason == null) {
            return null;
        }
        return reason + " Use: rackwise topic create " + request.topic() + " --partitions " + partitions
                + " --replication-factor " + goodFactor
                + (goodMinIsr > 0 ? " --config min.insync.replicas=" + goodMinIsr : "");
    }

    /** A mirror's copy answers to its own name, and to the names of the topics that it is a copy of. */
    private Set<String> originals(String topic) {
        List<String> names = new ArrayList<>(List.of(topic));
        for (int n = 0; n < names.size(); n++) {
            for (String prefix : mirrorPrefixes) {
                String rest = names.get(n).startsWith(prefix) ? names.get(n).substring(prefix.length()) : "";
                if (!rest.isEmpty() && !names.contains(rest)) {
                    names.add(rest);
                }
            }
        }
        return new HashSet<>(names);
    }
}
