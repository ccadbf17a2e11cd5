package kgplugin;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.BiFunction;
import org.neo4j.graphdb.Node;

/** Asks the service about nodes. Only their labels and keys leave the database. */
record Exchange(Service service, Graph graph, String database) {
    static final String NODE = "\0node";

    private static volatile List<String> keys = List.of();

    /** {@code reading} gets the reply, and the nodes that it numbers: null for those now gone. */
    <T> T ask(
            String verb,
            List<Node> given,
            Map<String, Object> arguments,
            Map<String, Object> options,
            BiFunction<Map<String, Object>, List<Node>, T> reading) {
        var nodes = new ArrayList<>(given);
        String fixed = "{\"config\":" + Json.write(options, Config::refused) + ",\"arguments\":"
                + Json.write(arguments, value -> numbered(value, nodes));
        for (int attempt = 0; attempt < 3; attempt++) {
            List<String> sent = keys;
            var described = nodes.stream().map(node -> described(node, sent)).toList();
            String rest = Json.write(Map.of("database", database, "keys", sent, "nodes", described), null);
            T result = service.call("POST", "/v1/neo4j/" + verb, fixed + "," + rest.substring(1), reply -> {
                if (reply.containsKey("keys")) {
                    keys = Json.list(reply.get("keys")).stream().map(String.class::cast).toList();
                    return null;
                }
                return reading.apply(reply, graph.find(Json.list(reply.get("nodes"))));
            });
            if (result != null) {
                return result;
            }
        }
        throw new Failure("The service's keys keep changing. Try again when its sync is done.");
    }

    private static Object numbered(Object value, List<Node> nodes) {
        if (!(value instanceof Node node)) {
            return Config.refused(value);
        }
        nodes.add(node);
        return Map.of(NODE, nodes.size() - 1);
    }

    private static Map<String, Object> described(Node node, List<String> keys) {
        var labels = new ArrayList<String>();
        node.getLabels().forEach(label -> labels.add(label.name()));
        var properties = new HashMap<>(node.getProperties(keys.toArray(String[]::new)));
        properties.values().removeIf(value -> value instanceof Double || value instanceof Float
                || !(value instanceof String || value instanceof Number));
        return Map.of("labels", labels, "properties", properties);
    }
}
