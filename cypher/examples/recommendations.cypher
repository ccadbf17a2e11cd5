// Recommendations, on Neo4j's Movies example. Run these one at a time.

// Learn from the graph. Repeat both when it has changed.
CALL kg.sync() YIELD entities, triples;

CALL kg.train({time: '1m'}) YIELD model, validationMrr;

// Films for one actor, each with its director and the surest reason.
MATCH (actor:Person {name: 'Keanu Reeves'})
CALL kg.predict(actor, 'ACTED_IN', {top: 5}) YIELD node AS film, score, evidence
MATCH (film)<-[:DIRECTED]-(director)
RETURN film.title, score, collect(director.name) AS directors, evidence.rules[0].rule AS because
ORDER BY score DESC;

// The other way round: actors for one film.
MATCH (film:Movie {title: 'The Matrix'})
CALL kg.predict(film, 'ACTED_IN', {direction: 'INCOMING', top: 5}) YIELD node AS actor, score
RETURN actor.name, score;

// Three films for every reviewer, in one call.
MATCH (reviewer:Person) WHERE EXISTS { (reviewer)-[:REVIEWED]->() }
WITH collect(reviewer) AS reviewers
CALL kg.predictMany(reviewers, 'REVIEWED', {top: 3}) YIELD source, node
RETURN source.name AS reviewer, collect(node.title) AS films;

// Rank candidates of your own.
MATCH (actor:Person {name: 'Tom Hanks'}), (film:Movie)
WHERE film.released >= 2006 AND NOT (actor)-[:ACTED_IN]->(film)
RETURN film.title, kg.score(actor, 'ACTED_IN', film) AS score
ORDER BY score DESC LIMIT 5;

// More like this.
MATCH (film:Movie {title: 'The Matrix'})
CALL kg.similar(film, {label: 'Movie', top: 3}) YIELD node, similarity
RETURN node.title, similarity;
