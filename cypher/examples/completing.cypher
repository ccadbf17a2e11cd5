// Completing a graph, on Neo4j's Movies example, after kg.sync and kg.train.

// The likeliest writer of each film that has none.
MATCH (film:Movie) WHERE NOT (film)<-[:WROTE]-()
WITH collect(film) AS films
CALL kg.predictMany(films, 'WROTE', {direction: 'INCOMING', top: 1}) YIELD source, node, score
RETURN source.title AS film, node.name AS writer, score
ORDER BY score DESC LIMIT 10;

// An ordinary query, with the answers that it would have if the graph were complete.
MATCH (actor:Person {name: 'Tom Hanks'})
CALL kg.query(
  'MATCH (actor)-[:ACTED_IN]->(:Movie)<-[:DIRECTED]-(director) WHERE actor = $actor
   RETURN DISTINCT director',
  {actor: actor}, {top: 5}
) YIELD row, score, predicted, evidence
RETURN row.director.name AS director, predicted, score,
  [link IN evidence WHERE link.predicted | [link.head.name, link.relation, link.tail.title]] AS assuming;

// The surest missing links of the whole graph. Nothing is written.
CALL kg.write.stream({minScore: 0.02, limit: 20}) YIELD head, relation, tail, score
RETURN head.name, relation, coalesce(tail.title, tail.name) AS tail, score;
