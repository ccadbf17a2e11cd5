"""Connecting to Neo4j, and what reading and writing agree on."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

import neo4j
from neo4j import exceptions

from kgplugin_connectors.errors import SourceError, UsageError
from kgplugin_connectors.records import RUN_TAG

FETCH_SIZE = 50_000
_RETRY_SECONDS = 15

# Conditions on a relationship `r`. A tagged edge that has gained properties is a person's fact.
IS_PREDICTION = "(type(r) = 'PREDICTED' AND r.run IS NOT NULL AND r.relation IS NOT NULL)"
IS_MATERIALIZED = f"(r.{RUN_TAG} IS NOT NULL AND size(keys(r)) = 1)"


def quoted(name: str) -> str:
    """A label, type or property name as Cypher text."""
    # Cypher decodes \u escapes even inside backticks, so a backslash could end the name.
    if not name or "\\" in name or "\0" in name:
        raise SourceError(
            f"The name {name!r} cannot be written safely in Cypher: it is empty, or holds a "
            "backslash or NUL. Rename it in the database, or write to a file with --to."
        )
    return "`" + name.replace("`", "``") + "`"


@contextmanager
def connected(url: str, access: str = neo4j.WRITE_ACCESS) -> Iterator[neo4j.Session]:
    user, password = os.environ.get("NEO4J_USERNAME") or "neo4j", os.environ.get("NEO4J_PASSWORD")
    try:
        parts = urlsplit(url)
        _ = parts.port  # raises unless it is a port
        driver = neo4j.GraphDatabase.driver(
            parts._replace(path="").geturl(),
            auth=(user, password) if password else None,
            connection_timeout=10,
            connection_acquisition_timeout=15,
            max_transaction_retry_time=_RETRY_SECONDS,
            notifications_min_severity="OFF",
            telemetry_disabled=True,
        )
    except (ValueError, exceptions.ConfigurationError) as error:
        raise UsageError(
            f"{url} is not a Neo4j address: {error}. Write it as bolt://HOST:7687."
        ) from error
    try:
        with driver:
            driver.verify_connectivity()  # fails at once, where a transaction would retry
            database = parts.path.strip("/") or None
            with driver.session(
                database=database, fetch_size=FETCH_SIZE, default_access_mode=access
            ) as session:
                yield session
    except exceptions.AuthError as error:
        cause = f"the password of user {user!r}" if password else "a login without a password"
        raise SourceError(
            f"Neo4j at {url} refused {cause}. Set NEO4J_USERNAME and NEO4J_PASSWORD."
        ) from error
    except exceptions.Neo4jError as error:
        raise SourceError(
            f"Neo4j at {url} answered: {error.message} ({error.code}). "
            "Check the database's name and state and the user's rights, then try again."
        ) from error
    except exceptions.DriverError as error:
        raise SourceError(
            f"Cannot reach Neo4j at {url}: {str(error).partition(chr(10))[0].rstrip(':.')}. "
            "Check that the server is running, and that this is its Bolt address. With +s, its "
            "certificate must be trusted: SSL_CERT_FILE can name your own authority's."
        ) from error
