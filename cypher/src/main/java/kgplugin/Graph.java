package kgplugin;

import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Predicate;
import org.neo4j.graphdb.Direction;
import org.neo4j.graphdb.Node;
import org.neo4j.graphdb.Relationship;
import org.neo4j.graphdb.RelationshipType;
import org.neo4j.graphdb.Transaction;

/** The database as it is now, in the caller's transaction. */
record Graph(Transaction transaction) {
    private static final int HUB = 100;

    /** For each label, property and key: the one node that has them, or else null. */
    List<Node> find(List<List<String>> wanted) {
        var places = new HashMap<List<String>, Map<String, Integer>>();
        for (int place = 0; place < wanted.size(); place++) {
            List<String> each = wanted.get(place);
            if (each != null) {
                places.computeIfAbsent(each.subList(0, 2), any -> new HashMap<>()).put(each.get(2), place);
            }
        }
        var nodes = new ArrayList<Node>(Collections.nCopies(wanted.size(), null));
        places.forEach((key, byText) -> findAll(key.get(0), key.get(1), byText, nodes));
        return nodes;
    }

    private void findAll(String label, String property, Map<String, Integer> places, List<Node> nodes) {
        var values = new ArrayList<Object>(places.keySet());
        for (String text : places.keySet()) {
            if (text.length() <= 20 && text.matches("-?[0-9]+")) {
                try {
                    values.add(Long.valueOf(text));
                } catch (NumberFormatException tooLarge) {
                    // Then it can only be text.
                }
            }
        }
        // One statement suits an index and a scan alike.
        String value = "n." + quoted(property);
        String statement = "MATCH (n:" + quoted(label) + ") WHERE " + value + " IN $values RETURN n, " + value + " AS key";
        var seen = new HashSet<Integer>();
        transaction.execute(statement, Map.of("values", values)).accept(row -> {
            Integer place = places.get(String.valueOf(row.get("key")));
            if (place != null) {
                nodes.set(place, seen.add(place) ? row.getNode("n") : null);
            }
            return true;
        });
    }

    private static String quoted(String name) {
        // Cypher decodes escapes even inside backticks, so a backslash could end the name.
        if (name.isEmpty() || name.contains("\\") || name.contains("\0")) {
            throw new Failure("The name '" + name + "' holds a backslash or NUL. Rename it.");
        }
        return "`" + name.replace("`", "``") + "`";
    }

    /** Tells which nodes have a relationship with this one. It walks from a hub's other end. */
    static Predicate<Node> neighbours(Node node, String type, boolean incoming) {
        var wanted = RelationshipType.withName(type);
        Direction direction = incoming ? Direction.INCOMING : Direction.OUTGOING;
        int degree = node.getDegree(wanted, direction);
        if (degree <= HUB) {
            return ends(node, wanted, direction)::contains;
        }
        return other -> other.getDegree(wanted, direction.reverse()) < degree
                ? ends(other, wanted, direction.reverse()).contains(node)
                : ends(node, wanted, direction).contains(other);
    }

    /** A relationship that `write` materialized is no fact until it gains a property. */
    private static Set<Node> ends(Node node, RelationshipType type, Direction direction) {
        var ends = new HashSet<Node>();
        try (var links = node.getRelationships(direction, type)) {
            for (Relationship link : links) {
                if (!link.hasProperty("_kg_run") || link.getAllProperties().size() > 1) {
                    ends.add(link.getOtherNode(node));
                }
            }
        }
        return ends;
    }
}
