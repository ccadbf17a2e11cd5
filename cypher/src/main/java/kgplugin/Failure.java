package kgplugin;

/** An error that a user can act on. Its message gives the cause, then the remedy. */
final class Failure extends RuntimeException {
    private static final long serialVersionUID = 1L;

    // Neo4j shows only the innermost cause, so there is none.
    Failure(String message) {
        super(message, null, false, false);
    }
}
