// Reviewing and accepting predictions, on Neo4j's Movies example, after kg.sync and kg.train.

// Write them as PREDICTED relationships, apart from the facts. A small graph's scores are low.
CALL kg.write({relation: 'ACTED_IN', minScore: 0.01, top: 1}) YIELD run, written;

// List them, the surest first.
MATCH (actor)-[guess:PREDICTED {relation: 'ACTED_IN'}]->(film)
RETURN actor.name, film.title, guess.score
ORDER BY guess.score DESC LIMIT 20;

// Accept one, here the surest: it becomes a fact, which the next sync reads and undo leaves alone.
MATCH (actor)-[guess:PREDICTED {relation: 'ACTED_IN'}]->(film)
WITH actor, film ORDER BY guess.score DESC LIMIT 1
CALL kg.accept(actor, 'ACTED_IN', film) YIELD removed
RETURN actor.name, film.title;

// Reject one, here the least sure: no model proposes it again.
MATCH (actor)-[guess:PREDICTED {relation: 'ACTED_IN'}]->(film)
WITH actor, film ORDER BY guess.score LIMIT 1
CALL kg.reject(actor, 'ACTED_IN', film) YIELD removed
RETURN actor.name, film.title;

// Remove the rest of the latest write.
CALL kg.runs() YIELD run, undone
WITH run, undone WHERE NOT undone
WITH run LIMIT 1
CALL kg.undo(run) YIELD removed
RETURN run, removed;
