package io.rackwise;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy.RequestMetadata;

/** Answers each line "RULES_FILE TOPIC REPLICAS MIN_ISR", where REPLICAS is 1:2:3, or x3 for automatic placement. */
public final class Judge {
    public static void main(String[] arguments) throws Exception {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String line = input.readLine(); line != null; line = input.readLine()) {
            String[] words = line.split(" ");
            try (PlacementPolicy policy = new PlacementPolicy()) {
                policy.configure(Map.of("rackwise.rules.file", words[0]));
                policy.validate(request(words[1], words[2], Map.of("min.insync.replicas", words[3])));
                System.out.println("admitted");
            } catch (PolicyViolationException refusal) {
                System.out.println(refusal.getMessage());
            }
        }
    }

    private static RequestMetadata request(String topic, String replicas, Map<String, String> configs) {
        if (replicas.startsWith("x")) {
            return new RequestMetadata(topic, 1, Short.valueOf(replicas.substring(1)), null, configs);
        }
        List<Integer> ids = Arrays.stream(replicas.split(":")).map(Integer::valueOf).collect(Collectors.toList());
        return new RequestMetadata(topic, null, null, Map.of(0, ids), configs);
    }
}
