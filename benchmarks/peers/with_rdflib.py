"""Times rdflib's Graph.parse. Runs in the peers' environment; prints one JSON line."""

import json
import sys
import time

import rdflib


def seconds(path):
    graph, start = rdflib.Graph(), time.perf_counter()
    graph.parse(path, format="nt")
    return time.perf_counter() - start


if __name__ == "__main__":
    print(json.dumps({"seconds": min(seconds(sys.argv[1]) for _ in range(3))}))
