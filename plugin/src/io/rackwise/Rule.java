package io.rackwise;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.List;
import java.util.Objects;
import java.util.Properties;
import java.util.Set;
import java.util.TreeSet;
import java.util.stream.Collectors;

/** One rule, with its selectors already resolved to broker ids. */
final class Rule {
    static final Range ANY = new Range(0, Integer.MAX_VALUE, Set.of());

    final String name;
    final String onlyClusters;
    final Range factor;
    final Range minIsr;
    private final List<String> topics;
    private final List<String> except;
    private final Set<Integer> allowed;
    private final Set<Integer> leaders;
    private final boolean dedicated;
    private final boolean explicit;
    private final List<Range> quotas = new ArrayList<>();

    /** From least to most; for a quota, of the replicas on some brokers. */
    static final class Range {
        final int least;
        final int most;
        final Set<Integer> brokers;

        Range(int least, int most, Set<Integer> brokers) {
            this.least = least;
            this.most = most;
            this.brokers = brokers;
        }

        static Range parse(String text) {
            if (text == null) {
                return ANY;
            }
            List<String> words = words(text);
            Set<Integer> brokers = ids(String.join(" ", words.subList(2, words.size())));
            return new Range(Integer.parseInt(words.get(0)), Integer.parseInt(words.get(1)), brokers);
        }

        int nearest(int n) {
            return Math.min(Math.max(n, least), most);
        }

        @Override
        public String toString() {
            return least == most ? "" + least : most == ANY.most ? "at least " + least : least + " to " + most;
        }
    }

    Rule(Properties file, String prefix) {
        name = Objects.requireNonNull(file.getProperty(prefix + "name"), prefix + "name is missing");
        onlyClusters = file.getProperty(prefix + "only.clusters");
        factor = Range.parse(file.getProperty(prefix + "factor"));
        minIsr = Range.parse(file.getProperty(prefix + "min.isr"));
        topics = words(file.getProperty(prefix + "topics"));
        except = words(file.getProperty(prefix + "except"));
        allowed = ids(file.getProperty(prefix + "allowed"));
        leaders = ids(file.getProperty(prefix + "leaders"));
        dedicated = file.containsKey(prefix + "dedicated") && allowed != null;
        explicit = file.containsKey(prefix + "explicit");
        if (file.containsKey(prefix + "quotas")) {
            Arrays.stream(file.getProperty(prefix + "quotas").split(";")).map(Range::parse).forEach(quotas::add);
        }
    }

    boolean covers(Set<String> names) {
        return Glob.anyMatch(topics, names) && !Glob.anyMatch(except, names);
    }

    /** What is wrong, or null. An assignment of null leaves placement to Kafka. */
    String objection(boolean covered, int replicas, String givenMinIsr, Collection<List<Integer>> assignment) {
        if (covered && factor.nearest(replicas) != replicas) {
            return "the replication factor must be " + factor;
        }
        if (covered && givenMinIsr != null && givenMinIsr.trim().matches("\\+?\\d{1,9}")) {
            int given = Integer.parseInt(givenMinIsr.trim());
            if (minIsr.nearest(given) != given) {
                return "min.insync.replicas must be " + minIsr;
            }
        }
        if (assignment == null) {
            return (covered ? explicit : dedicated) ? "Kafka's own placement is not sure to be allowed" : null;
        }
        return assignment.stream().map(set -> fault(covered, set)).filter(Objects::nonNull).findFirst().orElse(null);
    }

    private String fault(boolean covered, List<Integer> replicas) {
        if (!covered) {
            boolean intrudes = dedicated && replicas.stream().anyMatch(allowed::contains);
            return intrudes ? "brokers " + allowed + " are kept for other topics" : null;
        }
        if (allowed != null && !allowed.containsAll(replicas)) {
            return "replicas may be only on brokers " + allowed;
        }
        for (Range quota : quotas) {
            int count = (int) replicas.stream().filter(quota.brokers::contains).count();
            if (quota.nearest(count) != count) {
                return "brokers " + quota.brokers + " must hold " + quota + " of a partition's replicas";
            }
        }
        boolean led = leaders == null || replicas.isEmpty() || leaders.contains(replicas.get(0));
        return led ? null : "the first replica must be one of " + leaders;
    }

    static List<String> words(String text) {
        return text.isBlank() ? List.of() : List.of(text.trim().split("\\s+"));
    }

    private static Set<Integer> ids(String text) {
        if (text == null) {
            return null;
        }
        return words(text).stream().map(Integer::valueOf).collect(Collectors.toCollection(TreeSet::new));
    }
}
