package kgplugin;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.neo4j.graphdb.GraphDatabaseService;
import org.neo4j.graphdb.Node;
import org.neo4j.graphdb.Transaction;
import org.neo4j.internal.kernel.api.procs.ProcedureCallContext;
import org.neo4j.procedure.Context;
import org.neo4j.procedure.Description;
import org.neo4j.procedure.Name;
import org.neo4j.procedure.Procedure;
import org.neo4j.procedure.TerminationGuard;
import org.neo4j.procedure.UserFunction;

/** The procedures that ask about nodes. */
public class Predictions {
    private static final int NODES_A_REQUEST = 1_000;
    private static final int ROWS_A_REQUEST = 20_000;
    private static final int EXPLAINED_A_REQUEST = 1_000;
    private static final int WIDENINGS = 3;

    @Context public Transaction transaction;
    @Context public GraphDatabaseService database;
    @Context public TerminationGuard guard;
    @Context public ProcedureCallContext call;

    public record Prediction(Node source, Node node, double score, Map<String, Object> evidence) {}

    public record Neighbour(Node node, double similarity) {}

    @Procedure("kg.predict")
    @Description("The nodes that a node most likely lacks a relationship of this type with. Config:"
            + " top, minScore, direction (OUTGOING or INCOMING), label, model, skipUnknown.")
    public Stream<Prediction> predict(
            @Name("node") Node node,
            @Name("type") String type,
            @Name(value = "config", defaultValue = "{}") Map<String, Object> config) {
        return predictMany(node == null ? null : List.of(node), type, config);
    }

    @Procedure("kg.predictMany")
    @Description("kg.predict for each of a list of nodes, in much less time.")
    public Stream<Prediction> predictMany(
            @Name("nodes") List<Node> nodes,
            @Name("type") String type,
            @Name(value = "config", defaultValue = "{}") Map<String, Object> config) {
        Config.required(type, "type");
        List<Node> sources = Stream.ofNullable(nodes).flatMap(List::stream).filter(Objects::nonNull).toList();
        Map<String, Object> options = Config.options(config);
        // Evidence takes longer than the predictions, so it is made only if it is yielded.
        options.putIfAbsent("explain", call.outputFields().anyMatch("evidence"::equals));
        long rows = Boolean.FALSE.equals(options.get("explain")) ? ROWS_A_REQUEST : EXPLAINED_A_REQUEST;
        long top = options.get("top") instanceof Long given ? Math.max(1, given) : 10;
        int step = (int) Math.max(1, Math.min(NODES_A_REQUEST, rows / top));
        return IntStream.iterate(0, start -> start < sources.size(), start -> start + step)
                .mapToObj(start -> sources.subList(start, Math.min(sources.size(), start + step)))
                .flatMap(part -> best(part, type, options, null, WIDENINGS).stream());
    }

    /** Where links have been made or nodes deleted since the sync, it asks for more. */
    private List<Prediction> best(
            List<Node> sources, String type, Map<String, Object> options, Long wanted, int widenings) {
        return exchange().ask("predict", sources, Map.of("type", type), options, (reply, nodes) -> {
            long asked = (Long) reply.get("top");
            long top = wanted == null ? asked : wanted;
            var found = new ArrayList<Prediction>();
            for (int place = 0; place < sources.size(); place++) {
                List<List<Object>> answers = Json.list(Json.list(reply.get("answers")).get(place));
                List<Prediction> kept = stillNew(sources.get(place), answers, reply, nodes);
                if (kept.size() < top && answers.size() == asked && widenings > 0) {
                    var wider = new HashMap<>(options);
                    wider.put("top", 2 * (asked + top - kept.size()));
                    kept = best(List.of(sources.get(place)), type, wider, top, widenings - 1);
                }
                found.addAll(kept.subList(0, (int) Math.min(top, kept.size())));
            }
            return found;
        });
    }

    private static List<Prediction> stillNew(
            Node source, List<List<Object>> answers, Map<String, Object> reply, List<Node> nodes) {
        var kept = new ArrayList<Prediction>();
        var linked = Graph.neighbours(source, (String) reply.get("type"), (Boolean) reply.get("incoming"));
        for (List<Object> answer : answers) {
            Node node = nodes.get(((Long) answer.get(0)).intValue());
            if (node != null && !linked.test(node)) {
                kept.add(new Prediction(source, node, (Double) answer.get(1), Json.map(answer.get(2))));
            }
        }
        return kept;
    }

    @UserFunction("kg.score")
    @Description("The probability of (from)-[:type]->(to); 1.0 if it exists. Config: model, skipUnknown.")
    public Double score(
            @Name("from") Node from,
            @Name("type") String type,
            @Name("to") Node to,
            @Name(value = "config", defaultValue = "{}") Map<String, Object> config) {
        if (from == null || type == null || to == null) {
            return null;
        }
        if (Graph.neighbours(from, type, false).test(to)) {
            return 1.0;
        }
        // The service gives 1 for a link that has been deleted since the sync, and knows no better.
        return exchange()
                .ask("score", List.of(from, to), Map.of("type", type), Config.options(config),
                        (reply, nodes) -> Optional.ofNullable((Double) reply.get("score")))
                .filter(score -> score < 1)
                .orElse(null);
    }

    @Procedure("kg.similar")
    @Description("The nodes most like one. Config: top, label, model, skipUnknown.")
    public Stream<Neighbour> similar(
            @Name("node") Node node,
            @Name(value = "config", defaultValue = "{}") Map<String, Object> config) {
        if (node == null) {
            return Stream.empty();
        }
        return exchange().ask("similar", List.of(node), Map.of(), Config.options(config), (reply, nodes) ->
                Json.<List<Object>>list(reply.get("answers")).stream()
                        .map(row -> new Neighbour(nodes.get(((Long) row.get(0)).intValue()), (Double) row.get(1)))
                        .filter(row -> row.node() != null)
                        .toList())
                .stream();
    }

    private Exchange exchange() {
        return new Exchange(new Service(guard), new Graph(transaction), database.databaseName());
    }
}
