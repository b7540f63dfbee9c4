import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.File;
import java.lang.reflect.Method;
import java.util.*;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.metadata.placement.UsableBroker;
import org.apache.kafka.tools.reassign.ReassignPartitionsCommand;

/** Generate.java SNAPSHOT ANSWER [REMOVE...]: what `kafka-reassign-partitions --generate` does. Prints seconds. */
public class Generate {
    public static void main(String[] arguments) throws Exception {
        ObjectMapper json = new ObjectMapper();
        JsonNode snapshot = json.readTree(new File(arguments[0]));
        List<String> remove = List.of(arguments).subList(2, arguments.length);
        List<UsableBroker> brokers = new ArrayList<>();
        for (JsonNode broker : snapshot.get("brokers")) {
            if (!remove.contains(broker.get("id").asText())) {
                brokers.add(new UsableBroker(broker.get("id").asInt(), Optional.of(broker.get("rack").asText()), false));
            }
        }
        Map<TopicPartition, List<?>> current = new HashMap<>();
        for (JsonNode row : snapshot.get("partitions")) {
            TopicPartition partition = new TopicPartition(row.get("topic").asText(), row.get("partition").asInt());
            current.put(partition, json.convertValue(row.get("replicas"), List.class));
        }
        Method calculate = ReassignPartitionsCommand.class.getDeclaredMethod("calculateAssignment", Map.class, List.class);
        calculate.setAccessible(true);
        long began = System.nanoTime();
        Map<?, ?> proposed = (Map<?, ?>) calculate.invoke(null, current, brokers);
        System.out.println((System.nanoTime() - began) / 1e9);
        List<Object> rows = new ArrayList<>();
        proposed.forEach((key, replicas) -> {
            TopicPartition partition = (TopicPartition) key;
            rows.add(Map.of("topic", partition.topic(), "partition", partition.partition(), "replicas", replicas));
        });
        json.writeValue(new File(arguments[1]), Map.of("version", 1, "partitions", rows));
    }
}
