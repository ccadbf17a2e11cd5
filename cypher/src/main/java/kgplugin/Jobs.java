package kgplugin;

import java.util.List;
import java.util.Map;
import java.util.function.Function;
import java.util.stream.Stream;
import org.neo4j.graphdb.GraphDatabaseService;
import org.neo4j.graphdb.Node;
import org.neo4j.graphdb.Transaction;
import org.neo4j.procedure.Admin;
import org.neo4j.procedure.Context;
import org.neo4j.procedure.Description;
import org.neo4j.procedure.Mode;
import org.neo4j.procedure.Name;
import org.neo4j.procedure.Procedure;
import org.neo4j.procedure.TerminationGuard;

/**
 * The procedures that run the service's jobs. It writes with its own login, so Neo4j's checks on
 * writes would never see the caller: those that change anything are for admins.
 */
public class Jobs {
    @Context public Transaction transaction;
    @Context public GraphDatabaseService database;
    @Context public TerminationGuard guard;

    public record Synced(String job, String state, Long entities, Long relations, Long triples, Map<String, Object> report) {}

    public record Trained(String job, String state, String model, Double validationMrr, Boolean calibrated, Map<String, Object> report) {}

    public record Written(String job, String state, String run, Long written, Long skipped, Long replaced, List<String> notes) {}

    public record Undone(String job, String state, String run, Long removed, Long restored) {}

    public record Link(Node head, String relation, Node tail, double score) {}

    public record Decided(String job, String state, Long removed) {}

    public record Cancelled(String job, String state) {}

    private record Job(String id, String state, String error, Map<String, Object> result) {
        static Job of(Map<String, Object> view) {
            var job = new Job((String) view.get("job"), (String) view.get("state"), (String) view.get("error"),
                    view.get("result") == null ? Map.of() : Json.map(view.get("result")));
            if (!job.id.matches("\\w+") || job.state.isEmpty()) {
                throw new IllegalArgumentException("no job");
            }
            return job;
        }

        boolean isUnfinished() {
            return state.equals("queued") || state.equals("running");
        }

        @SuppressWarnings("unchecked")
        <T> T get(String name) {
            return (T) result.get(name);
        }
    }

    @Admin
    @Procedure(name = "kg.sync", mode = Mode.WRITE)
    @Description("Has the service pull a new snapshot of the committed graph. Config: wait.")
    public Stream<Synced> sync(@Name(value = "config", defaultValue = "{}") Map<String, Object> config) {
        return run("sync", Config.options(config), job -> new Synced(
                job.id, job.state, job.get("entities"), job.get("relations"), job.get("triples"), job.result));
    }

    @Admin
    @Procedure(name = "kg.train", mode = Mode.WRITE)
    @Description("Trains a model on the snapshot. Config: wait, and the options of `kgplugin train`.")
    public Stream<Trained> train(@Name(value = "config", defaultValue = "{}") Map<String, Object> config) {
        return run("train", Config.options(config), job -> new Trained(
                job.id, job.state, job.get("model"), job.get("validation_mrr"), job.get("calibrated"), job.result));
    }

    @Admin
    @Procedure(name = "kg.write", mode = Mode.WRITE)
    @Description("Writes PREDICTED relationships, in transactions of their own. Config: relation, minScore,"
            + " top, materialize, model, wait.")
    public Stream<Written> write(@Name(value = "config", defaultValue = "{}") Map<String, Object> config) {
        Map<String, Object> options = Config.options(config);
        if (options.containsKey("dry_run")) {
            throw new Failure("kg.write has no dryRun. To list the links, CALL kg.write.stream.");
        }
        return run("write", options, job -> new Written(job.id, job.state, job.get("run"), job.get("written"),
                job.get("skipped"), job.get("replaced"), job.get("notes")));
    }

    @Procedure("kg.write.stream")
    @Description("Lists what kg.write would write, best first. Config: as there, and limit.")
    public Stream<Link> stream(@Name(value = "config", defaultValue = "{}") Map<String, Object> config) {
        Map<String, Object> options = Config.options(config);
        options.putAll(Map.of("dry_run", true, "wait", true));
        Job job = run("write", options, Function.identity()).findAny().orElseThrow();
        return exchange().ask("listed", List.of(), Map.of("job", job.id), Map.of(), (reply, nodes) ->
                Json.<List<Object>>list(reply.get("links")).stream()
                        .map(row -> new Link(nodes.get(((Long) row.get(0)).intValue()), (String) row.get(1),
                                nodes.get(((Long) row.get(2)).intValue()), (Double) row.get(3)))
                        .filter(link -> link.head != null && link.tail != null)
                        .filter(link -> !Graph.neighbours(link.head, link.relation, false).test(link.tail))
                        .toList())
                .stream();
    }

    @Admin
    @Procedure(name = "kg.undo", mode = Mode.WRITE)
    @Description("Removes exactly what a run of kg.write wrote. Config: wait.")
    public Stream<Undone> undo(
            @Name("run") String run, @Name(value = "config", defaultValue = "{}") Map<String, Object> config) {
        Map<String, Object> options = Config.options(config);
        options.put("run", Config.required(run, "run"));
        return run("undo", options, job -> new Undone(job.id, job.state, run, job.get("removed"), job.get("restored")));
    }

    @Admin
    @Procedure(name = "kg.accept", mode = Mode.WRITE)
    @Description("Makes (from)-[:type]->(to) a fact, and removes kg.write's copies of it. Config: wait.")
    public Stream<Decided> accept(
            @Name("from") Node from,
            @Name("type") String type,
            @Name("to") Node to,
            @Name(value = "config", defaultValue = "{}") Map<String, Object> config) {
        return decide("accept", from, type, to, Config.options(config));
    }

    @Admin
    @Procedure(name = "kg.reject", mode = Mode.WRITE)
    @Description("Removes kg.write's copies of a link, and keeps it from being predicted. Config: clear, wait.")
    public Stream<Decided> reject(
            @Name("from") Node from,
            @Name("type") String type,
            @Name("to") Node to,
            @Name(value = "config", defaultValue = "{}") Map<String, Object> config) {
        return decide("reject", from, type, to, Config.options(config));
    }

    private Stream<Decided> decide(String verb, Node from, String type, Node to, Map<String, Object> options) {
        List<Node> ends = List.of(Config.required(from, "from"), Config.required(to, "to"));
        options.putAll(exchange().ask("ids", ends, Map.of(), Map.of(), (reply, nodes) -> Map.of(
                "head", Json.list(reply.get("ids")).get(0),
                "relation", Config.required(type, "type"),
                "tail", Json.list(reply.get("ids")).get(1))));
        return run(verb, options, job -> new Decided(job.id, job.state, job.get("removed")));
    }

    @Admin
    @Procedure(name = "kg.cancel", mode = Mode.WRITE)
    @Description("Stops a job that kg.status lists.")
    public Stream<Cancelled> cancel(@Name("job") String job) {
        if (!Config.required(job, "job").matches("\\w+")) {
            throw new Failure("That is no job's id. kg.status lists them.");
        }
        var service = new Service(guard);
        Job ended = finished(service, service.call("DELETE", "/v1/jobs/" + job, "", Job::of));
        return Stream.of(new Cancelled(ended.id, ended.state));
    }

    private Exchange exchange() {
        return new Exchange(new Service(guard), new Graph(transaction), database.databaseName());
    }

    private <T> Stream<T> run(String verb, Map<String, Object> options, Function<Job, T> row) {
        Object wait = options.remove("wait");
        if (wait != null && !(wait instanceof Boolean)) {
            throw new Failure("`wait` is true or false. Correct it.");
        }
        var service = new Service(guard);
        Job job = service.call("POST", "/v1/" + verb, Json.write(options, Config::refused), Job::of);
        if (!Boolean.FALSE.equals(wait) && !(job = finished(service, job)).state.equals("done")) {
            throw new Failure(job.error != null ? job.error : "The job was cancelled.");
        }
        return Stream.of(row.apply(job));
    }

    /** A query that is killed while it waits takes its job with it. */
    private static Job finished(Service service, Job started) {
        Job job = started;
        try {
            while (job.isUnfinished()) {
                job = service.call("GET", "/v1/jobs/" + job.id + "?wait=0.5", "", Job::of);
            }
            return job;
        } finally {
            if (job.isUnfinished()) {
                service.tell("DELETE", "/v1/jobs/" + job.id);
            }
        }
    }
}
