package kgplugin;

import java.io.IOException;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Function;
import org.neo4j.procedure.TerminationGuard;

/** Calls `kgplugin serve`. A call ends when its query is killed, or its time is up. */
final class Service {
    private static final long LOOK_MILLIS = 100;
    private static final long BUSY_NANOS = 50_000_000;
    private static final int BUSY = 429;
    private static final Queue<Connection> IDLE = new ArrayBlockingQueue<>(32);

    /** Closes the connection of a call that must end, which stops the service's work too. */
    private static final class Watch {
        static final Map<Connection, Runnable> CHECKS = new ConcurrentHashMap<>();
        static final ScheduledExecutorService TIMER = Executors.newSingleThreadScheduledExecutor(task -> {
            var thread = new Thread(task, "kgplugin-watch");
            thread.setDaemon(true);
            return thread;
        });

        static {
            TIMER.scheduleWithFixedDelay(Watch::look, LOOK_MILLIS, LOOK_MILLIS, TimeUnit.MILLISECONDS);
        }

        private static void look() {
            CHECKS.forEach((connection, check) -> {
                try {
                    check.run();
                } catch (RuntimeException mustEnd) {
                    if (CHECKS.remove(connection, check)) {
                        connection.close();
                    }
                }
            });
        }
    }

    private final Settings settings = Settings.current();
    private final TerminationGuard guard;

    Service(TerminationGuard guard) {
        this.guard = guard;
    }

    /** {@code reading} takes the reply apart. If that fails, the reply was not the service's. */
    <T> T call(String method, String path, String body, Function<Map<String, Object>, T> reading) {
        long deadline = System.nanoTime() + settings.timeout().toNanos();
        Runnable check = () -> {
            guard.check();
            if (System.nanoTime() - deadline > 0) {
                throw failure("did not answer within KGPLUGIN_TIMEOUT, " + settings.timeout().toSeconds() + " s");
            }
        };
        Connection.Reply response = send(method, path, body, check);
        while (response.status() == BUSY && path.startsWith("/v1/neo4j/")) {
            LockSupport.parkNanos(BUSY_NANOS);
            response = send(method, path, body, check);
        }
        try {
            Map<String, Object> reply = Json.map(Json.read(response.body()));
            if (response.status() >= 300) {
                throw new Failure(((String) reply.get("error")).strip());
            }
            return reading.apply(reply);
        } catch (ClassCastException
                | IllegalArgumentException
                | IndexOutOfBoundsException
                | NullPointerException garbage) {
            throw failure("gave a reply that is not kgplugin's, with status " + response.status());
        }
    }

    /** For a query that has been killed: it waits a moment at most, and does not fail. */
    void tell(String method, String path) {
        long deadline = System.nanoTime() + TimeUnit.SECONDS.toNanos(1);
        try {
            send(method, path, "", () -> {
                if (System.nanoTime() - deadline > 0) {
                    throw failure("did not answer");
                }
            });
        } catch (Failure unheard) {
            // The query's own error is the one to show.
        }
    }

    private Connection.Reply send(String method, String path, String body, Runnable check) {
        while (true) {
            check.run();
            Connection idle = IDLE.poll();
            if (idle != null && !idle.url.equals(settings.url())) {
                idle.close();
                continue;
            }
            Connection connection = idle != null ? idle : new Connection(settings.url());
            Connection.Reply reply = null;
            Watch.CHECKS.put(connection, check);
            try {
                return reply = connection.exchange(method, path, settings.token(), body);
            } catch (IOException error) {
                check.run();
                if (idle == null || idle.isAnswering()) {
                    throw failure("cannot be reached (" + error.getClass().getSimpleName() + ")");
                }
            } finally {
                boolean isOurs = Watch.CHECKS.remove(connection) != null;
                if (!isOurs || reply == null || connection.isClosed() || !IDLE.offer(connection)) {
                    connection.close();
                }
            }
        }
    }

    private Failure failure(String cause) {
        return new Failure("The service at " + settings.url() + " " + cause
                + ". Check that `kgplugin serve` runs there, and look at its log.");
    }
}
