import java.util.*;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.locks.LockSupport;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/**
 * Send.java BOOTSTRAP TOPIC PARTITIONS PER_SECOND: Kafka's own producer with its defaults, which retries. It says when it
 * is ready, and sends until a line is given to it. Then it prints the seconds that each send took.
 */
public class Send {
    public static void main(String[] arguments) throws Exception {
        String topic = arguments[1];
        int partitions = Integer.parseInt(arguments[2]);
        long apart = 1_000_000_000L / Integer.parseInt(arguments[3]);
        Queue<Double> seconds = new ConcurrentLinkedQueue<>();
        Map<String, Object> settings = Map.of("bootstrap.servers", arguments[0]);
        try (var producer = new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer())) {
            for (int n = 0; n < partitions; n++) {
                producer.send(new ProducerRecord<>(topic, n, null, new byte[200])).get();
            }
            System.out.println("ready");
            long began = System.nanoTime();
            for (int n = 0; System.in.available() == 0; n++) {
                long due = began + n * apart;
                LockSupport.parkNanos(due - System.nanoTime());
                producer.send(
                    new ProducerRecord<>(topic, n % partitions, null, new byte[200]),
                    (sent, error) -> seconds.add(error == null ? (System.nanoTime() - due) / 1e9 : Double.POSITIVE_INFINITY));
            }
        }
        seconds.forEach(System.out::println);
    }
}
