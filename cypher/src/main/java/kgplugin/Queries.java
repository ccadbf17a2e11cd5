package kgplugin;

import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.neo4j.graphdb.GraphDatabaseService;
import org.neo4j.graphdb.Node;
import org.neo4j.graphdb.Transaction;
import org.neo4j.procedure.Context;
import org.neo4j.procedure.Description;
import org.neo4j.procedure.Name;
import org.neo4j.procedure.Procedure;
import org.neo4j.procedure.TerminationGuard;

/** kg.query. */
public class Queries {
    private static final Object GONE = new Object();

    @Context public Transaction transaction;
    @Context public GraphDatabaseService database;
    @Context public TerminationGuard guard;

    public record Answer(
            Map<String, Object> row, Double score, boolean predicted, List<Map<String, Object>> evidence) {}

    @Procedure("kg.query")
    @Description("A query's answers as of the last sync, then predicted ones. Config: top, minScore,"
            + " model, explain, beam, timeout.")
    public Stream<Answer> query(
            @Name("query") String query,
            @Name(value = "params", defaultValue = "{}") Map<String, Object> params,
            @Name(value = "config", defaultValue = "{}") Map<String, Object> config) {
        Map<String, Object> arguments =
                Map.of("text", Config.required(query, "query"), "parameters", params == null ? Map.of() : params);
        var exchange = new Exchange(new Service(guard), new Graph(transaction), database.databaseName());
        return exchange.ask("query", List.of(), arguments, Config.options(config), (reply, nodes) ->
                Json.list(reply.get("rows")).stream()
                        .map(row -> withNodes(row, nodes))
                        .filter(row -> row != GONE)
                        .map(row -> answer(Json.map(row)))
                        .filter(answer -> !answer.predicted() || !isStoredByNow(answer))
                        .toList())
                .stream();
    }

    private static Answer answer(Map<String, Object> row) {
        Double score = (Double) row.remove("_score");
        boolean predicted = (Boolean) row.remove("_predicted");
        return new Answer(row, score, predicted, Json.list(row.remove("_evidence")));
    }

    private static boolean isStoredByNow(Answer answer) {
        return answer.score() != null // an aggregate has none, and also counts stored rows
                && answer.evidence().stream()
                        .filter(edge -> (Boolean) edge.get("predicted") && !edge.containsKey("negated"))
                        .allMatch(edge -> edge.get("head") instanceof Node head
                                && edge.get("tail") instanceof Node tail
                                && Graph.neighbours(head, (String) edge.get("relation"), false).test(tail));
    }

    /** With the real nodes in their places, or GONE if one of them no longer exists. */
    private static Object withNodes(Object value, List<Node> nodes) {
        if (value instanceof List<?> list) {
            var items = new ArrayList<>();
            list.forEach(item -> items.add(withNodes(item, nodes)));
            return items.contains(GONE) ? GONE : items;
        }
        if (!(value instanceof Map)) {
            return value;
        }
        if (Json.map(value).get(Exchange.NODE) instanceof Long place) {
            Node node = nodes.get(place.intValue());
            return node == null ? GONE : node;
        }
        var fields = new LinkedHashMap<>(Json.map(value));
        fields.replaceAll((name, item) -> withNodes(item, nodes));
        return fields.containsValue(GONE) ? GONE : fields;
    }
}
