package kgplugin;

import java.math.BigInteger;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.BiConsumer;
import java.util.function.Predicate;
import java.util.regex.Pattern;
import java.util.stream.StreamSupport;
import org.neo4j.graphdb.Direction;
import org.neo4j.graphdb.Label;
import org.neo4j.graphdb.Node;
import org.neo4j.graphdb.Relationship;
import org.neo4j.graphdb.RelationshipType;
import org.neo4j.graphdb.Transaction;
import org.neo4j.graphdb.schema.IndexDefinition;
import org.neo4j.graphdb.schema.IndexType;
import org.neo4j.graphdb.schema.Schema;

/** The database as it is now, in the caller's transaction. */
record Graph(Transaction transaction) {
    private static final int HUB = 100;
    private static final Pattern INTEGER = Pattern.compile("-?[0-9]{1,19}");

    /** For each label, key properties and their texts: the one node that has them, or else null. */
    List<Node> find(List<List<Object>> wanted) {
        var places = new HashMap<List<Object>, Map<List<String>, Integer>>();
        for (int place = 0; place < wanted.size(); place++) {
            List<Object> each = wanted.get(place);
            if (each != null) {
                places.computeIfAbsent(each.subList(0, 2), any -> new HashMap<>()).put(Json.list(each.get(2)), place);
            }
        }
        var nodes = new ArrayList<Node>(Collections.nCopies(wanted.size(), null));
        places.forEach((key, byTexts) -> findAll((String) key.get(0), Json.list(key.get(1)), byTexts, nodes));
        return nodes;
    }

    /** By the index, or else in one scan. An empty label stands for having none. */
    private void findAll(String label, List<String> key, Map<List<String>, Integer> places, List<Node> nodes) {
        var seen = new HashSet<Integer>();
        BiConsumer<Integer, Node> meet = (place, node) -> nodes.set(place, seen.add(place) ? node : null);
        if (!label.isEmpty() && isIndexed(Label.label(label), key)) {
            places.forEach((texts, place) -> {
                for (Map<String, Object> values : spellings(key, texts)) {
                    (key.size() == 1
                                    ? transaction.findNodes(Label.label(label), key.get(0), values.get(key.get(0)))
                                    : transaction.findNodes(Label.label(label), values))
                            .forEachRemaining(node -> meet.accept(place, node));
                }
            });
            return;
        }
        var all = label.isEmpty() ? transaction.getAllNodes().iterator() : transaction.findNodes(Label.label(label));
        all.forEachRemaining(node -> {
            Integer place = places.get(key.stream().map(name -> "" + node.getProperty(name, "\0")).toList());
            if (place != null && (!label.isEmpty() || !node.getLabels().iterator().hasNext())) {
                meet.accept(place, node);
            }
        });
    }

    private boolean isIndexed(Label label, List<String> key) {
        for (IndexDefinition index : transaction.schema().getIndexes(label)) {
            if (index.getIndexType() == IndexType.RANGE
                    && StreamSupport.stream(index.getPropertyKeys().spliterator(), false).toList().equals(key)
                    && transaction.schema().getIndexState(index) == Schema.IndexState.ONLINE) {
                return true;
            }
        }
        return false;
    }

    /** An id does not say whether its digits are text or an integer. */
    private static List<Map<String, Object>> spellings(List<String> key, List<String> texts) {
        var spellings = new ArrayList<Map<String, Object>>(List.of(new HashMap<>()));
        for (int part = 0; part < key.size(); part++) {
            String text = texts.get(part);
            for (Map<String, Object> values : List.copyOf(spellings)) {
                values.put(key.get(part), text);
                if (INTEGER.matcher(text).matches() && new BigInteger(text).bitLength() < Long.SIZE) {
                    spellings.add(new HashMap<>(values));
                    spellings.get(spellings.size() - 1).put(key.get(part), Long.valueOf(text));
                }
            }
        }
        return spellings;
    }

    /** Tells which nodes have a relationship with this one. It walks from a hub's other end. */
    static Predicate<Node> neighbours(Node node, String type, boolean incoming) {
        var wanted = RelationshipType.withName(type);
        Direction direction = incoming ? Direction.INCOMING : Direction.OUTGOING;
        Set<Node> ends = firstEnds(node, wanted, direction);
        return other -> {
            if (ends != null) {
                return ends.contains(other) && holds(node, wanted, direction, other);
            }
            return other.getDegree(wanted, direction.reverse()) < node.getDegree(wanted, direction)
                    ? holds(other, wanted, direction.reverse(), node)
                    : holds(node, wanted, direction, other);
        };
    }

    /** Null for a hub. */
    private static Set<Node> firstEnds(Node node, RelationshipType type, Direction direction) {
        var ends = new HashSet<Node>();
        try (var links = node.getRelationships(direction, type)) {
            for (Relationship link : links) {
                if (ends.add(link.getOtherNode(node)) && ends.size() > HUB) {
                    return null;
                }
            }
        }
        return ends;
    }

    /** A relationship that `write` materialized is no fact until it gains a property. */
    private static boolean holds(Node node, RelationshipType type, Direction direction, Node other) {
        try (var links = node.getRelationships(direction, type)) {
            for (Relationship link : links) {
                if (link.getOtherNode(node).equals(other)
                        && (!link.hasProperty("_kg_run") || link.getAllProperties().size() > 1)) {
                    return true;
                }
            }
        }
        return false;
    }
}
