package kgplugin;

import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.stream.Stream;
import org.neo4j.graphdb.GraphDatabaseService;
import org.neo4j.graphdb.Node;
import org.neo4j.graphdb.Transaction;
import org.neo4j.procedure.Context;
import org.neo4j.procedure.Description;
import org.neo4j.procedure.Name;
import org.neo4j.procedure.Procedure;
import org.neo4j.procedure.TerminationGuard;

/** kg.query and kg.ask. */
public class Queries {
    @Context public Transaction transaction;
    @Context public GraphDatabaseService database;
    @Context public TerminationGuard guard;

    public record Answer(
            Map<String, Object> row, Double score, boolean predicted, List<Map<String, Object>> evidence) {}

    public record Reply(
            Object answer, Double score, boolean predicted, List<Map<String, Object>> evidence, String query) {}

    @Procedure("kg.query")
    @Description("A query's answers as of the last sync, then predicted ones. Config: top, minScore,"
            + " model, explain, beam, cqd, timeout.")
    public Stream<Answer> query(
            @Name("query") String query,
            @Name(value = "params", defaultValue = "{}") Map<String, Object> params,
            @Name(value = "config", defaultValue = "{}") Map<String, Object> config) {
        Map<String, Object> arguments =
                Map.of("text", Config.required(query, "query"), "parameters", params == null ? Map.of() : params);
        return exchange().ask("query", List.of(), arguments, Config.options(config), Queries::answers).stream();
    }

    @Procedure("kg.ask")
    @Description("A question's answers, and the query that it became. Without any, one row with a null"
            + " answer. Config: top, minScore, model, explain, language, timeout.")
    public Stream<Reply> ask(
            @Name("question") String question,
            @Name(value = "config", defaultValue = "{}") Map<String, Object> config) {
        Map<String, Object> arguments = Map.of("text", Config.required(question, "question"));
        return exchange().ask("ask", List.of(), arguments, Config.options(config), (reply, nodes) -> {
            String query = (String) reply.get("query");
            List<Reply> found = answers(reply, nodes).stream()
                    .map(one -> new Reply(one.row.get("answer"), one.score, one.predicted, one.evidence, query))
                    .toList();
            return found.isEmpty() ? List.of(new Reply(null, null, false, List.of(), query)) : found;
        }).stream();
    }

    private Exchange exchange() {
        return new Exchange(new Service(guard), new Graph(transaction), database.databaseName());
    }

    private static List<Answer> answers(Map<String, Object> reply, List<Node> nodes) {
        return Json.list(reply.get("rows")).stream()
                .map(row -> answer(Json.map(row), nodes))
                .filter(Objects::nonNull)
                .toList();
    }

    /** Null if the row shows a node that is gone, or is a guess that is out of date. */
    private static Answer answer(Map<String, Object> given, List<Node> nodes) {
        Map<String, Object> row = Json.map(withNodes(given, nodes));
        if (row.keySet().stream().anyMatch(name -> row.get(name) == null && given.get(name) != null)) {
            return null;
        }
        List<Map<String, Object>> evidence = Json.list(row.remove("_evidence"));
        boolean isBroken = evidence.removeIf(edge -> edge.get("head") == null || edge.get("tail") == null);
        var answer = new Answer(row, (Double) row.remove("_score"), (Boolean) row.remove("_predicted"), evidence);
        // An aggregate has no score, and also counts stored rows.
        return answer.predicted && answer.score != null && (isBroken || isStoredByNow(answer)) ? null : answer;
    }

    private static boolean isStoredByNow(Answer answer) {
        return answer.evidence.stream()
                .filter(edge -> (Boolean) edge.get("predicted") && !edge.containsKey("negated"))
                .allMatch(edge -> edge.get("head") instanceof Node head
                        && edge.get("tail") instanceof Node tail
                        && Graph.neighbours(head, (String) edge.get("relation"), false).test(tail));
    }

    /** With the real nodes in their places, and null for those that are gone. */
    private static Object withNodes(Object value, List<Node> nodes) {
        if (value instanceof List<?> list) {
            var items = new ArrayList<>();
            list.forEach(item -> items.add(withNodes(item, nodes)));
            return items;
        }
        if (!(value instanceof Map)) {
            return value;
        }
        if (Json.map(value).get(Exchange.NODE) instanceof Long place) {
            return nodes.get(place.intValue());
        }
        var fields = new LinkedHashMap<>(Json.map(value));
        fields.replaceAll((name, item) -> withNodes(item, nodes));
        return fields;
    }
}
