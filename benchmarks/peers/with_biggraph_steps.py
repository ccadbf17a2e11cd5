"""BigGraph's rate on some coded links of a large graph, with its whole table of entities.

Usage: with_biggraph_steps.py LINKS_NPY ENTITIES OUT_DIR THREADS DIM NEGATIVES BATCH_NEGATIVES
"""

import json
import logging
import re
import sys
from io import StringIO
from pathlib import Path

import h5py
import numpy as np
from with_biggraph import configured, train_and_report_stats

EPOCHS = 2


def main():
    links, out = np.load(sys.argv[1]), Path(sys.argv[3])
    threads, dim, negatives, batch_negatives = map(int, sys.argv[4:8])
    (out / "data/train").mkdir(parents=True)
    (out / "data/entity_count_all_0.txt").write_text(sys.argv[2])
    (out / "data/dynamic_rel_count.txt").write_text(str(links[:, 1].max() + 1))
    with h5py.File(out / "data/train/edges_0_0.h5", "w") as file:
        file.attrs["format_version"] = 1
        file["lhs"], file["rel"], file["rhs"] = links.T
    logger = logging.getLogger("torchbiggraph")
    logger.setLevel(logging.INFO)
    logger.addHandler(logging.StreamHandler(log := StringIO()))
    list(train_and_report_stats(configured(out, threads, dim, negatives, EPOCHS, batch_negatives)))
    # Its own clock leaves out loading and checkpoints.
    seconds = min(map(float, re.findall(r"Processed \d+ edges in (\S+) s", log.getvalue())))
    print(json.dumps({"triples_per_second": len(links) / seconds}))


if __name__ == "__main__":
    main()
