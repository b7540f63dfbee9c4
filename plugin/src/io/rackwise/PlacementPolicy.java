package io.rackwise;

import java.io.IOException;
import java.lang.System.Logger;
import java.lang.System.Logger.Level;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/**
 * Refuses topics that break the rules which {@code rackwise policy export} wrote.
 *
 * <p>{@link #validate} runs on the controller's own thread, so it touches no file: another thread rereads the rules. A
 * file that is missing or broken never stops the controller. The last good rules stay, and until there are any, every
 * topic is admitted.
 */
public final class PlacementPolicy implements CreateTopicPolicy {
    private static final String FILE = "rackwise.rules.file";
    private static final long RELOAD_SECONDS = 1;
    private static final long LARGEST_FILE = 16 << 20;
    // Kafka's own topics, and the one in which rackwise keeps its record.
    private static final Set<String> INTERNAL = Set.of(
            "__consumer_offsets", "__transaction_state", "__share_group_state", "__remote_log_metadata", "_rackwise");
    private static final Logger LOG = System.getLogger(PlacementPolicy.class.getName());

    private final ScheduledExecutorService reloader = Executors.newSingleThreadScheduledExecutor(work -> {
        Thread thread = new Thread(work, "rackwise-rules");
        thread.setDaemon(true);
        return thread;
    });
    private volatile Rules rules = Rules.NONE;
    private byte[] loaded;
    private String complaint;

    @Override
    public void configure(Map<String, ?> configs) {
        Object file = configs.get(FILE);
        if (file == null) {
            LOG.log(Level.ERROR, FILE + " is not set, so every topic is admitted.");
            return;
        }
        reload(file.toString().trim());
        reloader.scheduleWithFixedDelay(
                () -> reload(file.toString().trim()), RELOAD_SECONDS, RELOAD_SECONDS, TimeUnit.SECONDS);
    }

    @Override
    public void validate(RequestMetadata request) throws PolicyViolationException {
        if (!INTERNAL.contains(request.topic())) {
            String refusal = rules.refusal(request);
            if (refusal != null) {
                throw new PolicyViolationException(refusal);
            }
        }
    }

    @Override
    public void close() {
        reloader.shutdownNow();
    }

    private synchronized void reload(String file) {
        try {
            if (Files.size(Path.of(file)) > LARGEST_FILE) {
                throw new IOException("it is larger than 16 MiB");
            }
            byte[] content = Files.readAllBytes(Path.of(file));
            if (!Arrays.equals(content, loaded)) {
                rules = Rules.parse(content);
                loaded = content;
                LOG.log(Level.INFO, "Loaded the rules in " + file + ".");
            }
            complaint = null;
        } catch (IOException | RuntimeException error) {
            if (!error.toString().equals(complaint)) {
                complaint = error.toString();
                String outcome = loaded == null ? "every topic is admitted" : "the last good rules stay";
                LOG.log(Level.ERROR, "Cannot load " + file + " (" + complaint + "), so " + outcome + ".");
            }
        }
    }
}
