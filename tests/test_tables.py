import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import graph_of, read, spelled, triples_of, tsv
from kgplugin import Error, SourceError
from kgplugin_connectors import files

TRIPLES = [("nan", "knows", "007"), ("007", "knows", "NA"), ("Paris, Texas", "near; by", "nan")]


def table(rows, separator=",", **options):
    out = io.StringIO()
    csv.writer(out, delimiter=separator, **{"lineterminator": "\n"} | options).writerows(rows)
    return out.getvalue()


HEADER = ("head", "relation", "tail")
AS_PEOPLE_SAVE_THEM = {
    "tabs": tsv(TRIPLES),
    "tabs from a spreadsheet": tsv(TRIPLES).replace("Paris, Texas", '"Paris, Texas"'),
    "commas": table(TRIPLES),
    "semicolons": table([HEADER, *TRIPLES], ";"),
    "no last newline": tsv(TRIPLES).rstrip(),
    "windows": "\ufeff" + table([HEADER, *TRIPLES], lineterminator="\r\n"),
    "old mac": table([HEADER, *TRIPLES], lineterminator="\r"),
    "all quoted": table([HEADER, *TRIPLES], "\t", quoting=csv.QUOTE_ALL),
    "other order": table([("Object", "SUBJECT", "Predicate"), *((t, h, r) for h, r, t in TRIPLES)]),
    "neo4j import": table([(":START_ID", ":END_ID", ":TYPE"), *((h, t, r) for h, r, t in TRIPLES)]),
    "title": "Links, exported today\n\n" + table([HEADER, *TRIPLES]),
    "padded title": table([("Links", "", ""), ("", "", ""), HEADER, *TRIPLES], ";"),
    "empty rows": "\n" + table([HEADER, TRIPLES[0], ("", "", ""), (), (" ",), *TRIPLES[1:]]),
    "empty columns": table([("", *row, "") for row in [HEADER, *TRIPLES]]),
    "spaces before quotes": "".join('"{}", "{}", "{}"\n'.format(*row) for row in TRIPLES),
    "spaces": tsv([f" {cell} " for cell in row] for row in TRIPLES),
}


@pytest.mark.parametrize("form", AS_PEOPLE_SAVE_THEM)
def test_files_as_people_save_them_give_the_clean_hash(save, form):
    assert read(save("links.csv", AS_PEOPLE_SAVE_THEM[form])).graph.hash == graph_of(TRIPLES).hash


cells = st.text('ab,;"| é=', min_size=1, max_size=5).map(str.strip).filter(bool)


@given(st.lists(st.tuples(cells, cells, cells), min_size=1, max_size=8), st.sampled_from(",;\t"))
def test_any_ids_survive_under_a_header(save, rows, separator):
    content = table([HEADER, *rows], separator)
    assert triples_of(read(save("links.csv", content)).graph) == set(rows)


def test_quotes_in_a_plain_tab_separated_file_are_part_of_the_id(save):
    rows = {('"Heroes"', "by", "Bowie"), ('"Weird Al', "by", '12" single')}
    assert triples_of(read(save("links.tsv", tsv(rows))).graph) == rows


def test_other_columns_become_properties_of_parallel_edges(save):
    graph = read(save("t.csv", "Source,Target,Type,Weight\na,b,r,1\na,b,r,2\n")).graph
    assert len(graph.links) == 1
    assert [json.loads(row[3]) for row in spelled(graph, "edges")] == [
        {"Weight": "1"},
        {"Weight": "2"},
    ]


MANY = [(f"d{n % 5}", "binds", f"p{n}") for n in range(20)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\n \n", "is empty"),
        ("head,relation,tail\n", "no links"),
        ("a,b\nc,d\n", "line 1: found 2 of the 3"),
        ("a,b,c,d\ne,f,g,h\n", "--columns"),
        (tsv(MANY) + "\nx\ty\n", "line 22"),
        (tsv(MANY) + "x\t\ty\n", "line 21"),
        (tsv(MANY) + "w\tx\ty\tz\n", "line 21"),
        ("x\ty\n" + tsv(MANY), "line 1"),
        ('a,r,b\nb,r,"c\nc,r,d\nd,r,e\n', "quote is not closed"),
        ('head,relation,tail,note\na,r,b,"5 inch\nb,r,c,x\n', "line 2: a quote is not closed"),
        ('head,relation,tail,note\na,r,b,"big\nb,r,c,x\nc,r,d,"small\n', "line 2: a quote"),
        ("Source,Target,Weight\na,b,1\n", "without one clear relation"),
        ("# my graph\na r b\n", "comment"),
        (table([("drug", "effect", "protein"), *MANY]), "may be a header.*--columns"),
        (tsv(TRIPLES).encode("utf-16"), "UTF-8"),
        ((tsv(MANY) * 999 + "é\tr\tb\n").encode("latin-1"), "UTF-8"),
    ],
    ids=lambda value: repr(value[-20:]),
)
def test_what_cannot_be_read_is_named(save, content, message):
    with pytest.raises(SourceError, match=message):
        read(save("links.csv", content))


def test_columns_settle_an_ambiguous_file(save):
    file = save("t.csv", table([("protein", "effect", "drug"), *(row[::-1] for row in MANY)]))
    assert triples_of(read(file, columns=["Drug", "effect", "protein"]).graph) == set(MANY)
    assert triples_of(read(save("n.csv", table(MANY)), columns=["3", "2", "1"]).graph) == {
        r[::-1] for r in MANY
    }
    with pytest.raises(Error, match=r"no column 'drugs'\. Did you mean 'drug'"):
        read(file, columns=["drugs", "effect", "protein"])


def test_an_irregular_row_deep_in_a_large_file_loses_and_repeats_nothing(save, monkeypatch):
    monkeypatch.setattr(files, "_BLOCK_BYTES", 1000)
    rows = [(f"entity{n}", "relation", f"entity{n + 1}") for n in range(2000)]
    pulled = read(save("big.tsv", tsv(rows[:1900]) + "\t\n" + tsv(rows[1900:])))
    assert (len(pulled.graph.links), pulled.skipped) == (2000, {})


def test_a_split_folders_graph_is_train_alone(ws, save):
    save("f/valid.txt", "a\tr\tc\n")
    save("f/Test.csv", "a,r,new\nb,r,a\n")
    save("f/entity_labels.tsv", "a\tAlpha, the first\nnew\tNew\n")
    save("f/entity_types.tsv", "a\tLetter\n")
    report = ws.sync(save("f/train.tsv", "a\tr\tb\nb\tr\tc\n").parent)
    assert [report[key] for key in ("entities", "triples", "types")] == [3, 2, 1]
    assert report["splits"] == {"valid": 1, "test": 2}
    assert report["skipped"] == {"types and names of entities outside the graph": 1}
    assert ws.names(["a", "b"]) == {"a": "Alpha, the first"}


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("fb15k-237", [14_505, 237, 272_115]),
        ("wn18rr", [40_559, 11, 86_835]),
        ("codex-s", [2_034, 42, 32_888]),
    ],
)
def test_benchmark_folders(ws, data, name, sizes):
    report = ws.sync(data / name)
    assert [report[key] for key in ("entities", "relations", "triples")] == sizes
