package kgplugin;

import java.io.ByteArrayOutputStream;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Flow;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.function.Function;
import org.neo4j.procedure.TerminationGuard;

/** Calls `kgplugin serve`. While it waits, it looks out for the query's being killed. */
final class Service {
    private static final int MOST_BYTES = 64 << 20;
    private static final long LOOK_MILLIS = 100;
    private static final int BUSY = 429;

    private static final class Shared {
        // Our handlers never block, so they run on the client's own thread and save a handover.
        static final HttpClient CLIENT = HttpClient.newBuilder()
                .version(HttpClient.Version.HTTP_1_1)
                .proxy(HttpClient.Builder.NO_PROXY)
                .executor(Runnable::run)
                .build();
    }

    private final Settings settings = Settings.current();
    private final TerminationGuard guard;

    Service(TerminationGuard guard) {
        this.guard = guard;
    }

    /** {@code reading} takes the reply apart. If that fails, the reply was not the service's. */
    <T> T call(String method, String path, String body, Function<Map<String, Object>, T> reading) {
        long deadline = System.nanoTime() + settings.timeout().toNanos();
        HttpResponse<String> response = await(send(method, path, body), deadline);
        while (response.statusCode() == BUSY && path.startsWith("/v1/neo4j/")) {
            await(new CompletableFuture<>().completeOnTimeout(0, 50, TimeUnit.MILLISECONDS), deadline);
            response = await(send(method, path, body), deadline);
        }
        try {
            Map<String, Object> reply = Json.map(Json.read(response.body()));
            if (response.statusCode() >= 300) {
                throw new Failure(((String) reply.get("error")).strip());
            }
            return reading.apply(reply);
        } catch (ClassCastException
                | IllegalArgumentException
                | IndexOutOfBoundsException
                | NullPointerException garbage) {
            throw failure("gave a reply that is not kgplugin's, with status " + response.statusCode());
        }
    }

    Future<HttpResponse<String>> send(String method, String path, String body) {
        var request = HttpRequest.newBuilder(URI.create(settings.url() + path))
                .method(method, HttpRequest.BodyPublishers.ofString(body))
                .header("Content-Type", "application/json")
                .timeout(settings.timeout().plusSeconds(1));
        if (!settings.token().isEmpty()) {
            request.header("Authorization", "Bearer " + settings.token());
        }
        return Shared.CLIENT.sendAsync(request.build(), head -> new BoundedBody());
    }

    private <T> T await(Future<T> pending, long deadline) {
        try {
            while (System.nanoTime() - deadline < 0) {
                guard.check();
                try {
                    return pending.get(LOOK_MILLIS, TimeUnit.MILLISECONDS);
                } catch (TimeoutException stillWaiting) {
                    // Look again.
                }
            }
            throw failure("did not answer within KGPLUGIN_TIMEOUT, " + settings.timeout().toSeconds() + " s");
        } catch (ExecutionException error) {
            throw error.getCause() instanceof Failure ours
                    ? ours
                    : failure("cannot be reached (" + error.getCause().getClass().getSimpleName() + ")");
        } catch (InterruptedException error) {
            Thread.currentThread().interrupt();
            throw new Failure("The call was interrupted.");
        } finally {
            pending.cancel(true); // closes the connection, which stops the service's work too
        }
    }

    private Failure failure(String cause) {
        return new Failure("The service at " + settings.url() + " " + cause
                + ". Check that `kgplugin serve` runs there, and look at its log.");
    }

    private static final class BoundedBody implements HttpResponse.BodySubscriber<String> {
        private final CompletableFuture<String> text = new CompletableFuture<>();
        private final ByteArrayOutputStream bytes = new ByteArrayOutputStream();
        private Flow.Subscription subscription;

        @Override
        public void onSubscribe(Flow.Subscription given) {
            subscription = given;
            given.request(Long.MAX_VALUE);
        }

        @Override
        public void onNext(List<ByteBuffer> buffers) {
            for (ByteBuffer buffer : buffers) {
                if (bytes.size() + buffer.remaining() > MOST_BYTES) {
                    text.completeExceptionally(new Failure(
                            "The service's reply is over " + (MOST_BYTES >> 20) + " MiB. Ask for less."));
                    subscription.cancel();
                    return;
                }
                var part = new byte[buffer.remaining()];
                buffer.get(part);
                bytes.writeBytes(part);
            }
        }

        @Override
        public void onError(Throwable error) {
            text.completeExceptionally(error);
        }

        @Override
        public void onComplete() {
            text.complete(bytes.toString(StandardCharsets.UTF_8));
        }

        @Override
        public CompletionStage<String> getBody() {
            return text;
        }
    }
}
