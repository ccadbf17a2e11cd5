import csv
import io
import json

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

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
    "joined files": table([HEADER, TRIPLES[0], HEADER, *TRIPLES[1:]]),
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
        {"Weight": 1},
        {"Weight": 2},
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


PAIRS = [(head, tail) for head, _, tail in TRIPLES]


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (tsv(PAIRS), {}),
        (table(PAIRS), {}),
        (
            "Pairs\r\r"
            + table(
                [("Target", "SOURCE"), *(pair[::-1] for pair in PAIRS)], ";", lineterminator="\r"
            ),
            {},
        ),
        (table([("who", "whom"), *PAIRS]), {"columns": "who,whom"}),
        (table([(*pair, 1) for pair in PAIRS]), {"columns": "1,2"}),
    ],
)
def test_a_list_of_pairs_takes_its_relation_from_the_option(save, content, options):
    graph = read(save("pairs.csv", content), relation="r", **options).graph
    assert graph.hash == graph_of([(head, "r", tail) for head, tail in PAIRS]).hash


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("source,target\na,b\n", {}, "--relation"),
        (tsv(TRIPLES), {"relation": "r"}, "fits none of the sources"),
        (tsv(PAIRS) + "x\n", {"relation": "r"}, "line 4"),
        ("id,name\n1,a\n,b\n", {}, "line 3"),
        (
            "user,item\n" + "".join(f"u{n},i{n}\n" for n in range(9)),
            {"relation": "r"},
            "may be a header",
        ),
        (
            "user,item,at\n" + "".join(f"{n},{n},0\n" for n in range(9)),
            {"relation": "r", "columns": "1,2"},
            "may be a header",
        ),
    ],
)
def test_pairs_and_nodes_that_cannot_be_read_are_named(save, content, options, message):
    with pytest.raises(Error, match=message):
        read(save("t.csv", content), **options)


def test_parquet_and_data_frames_give_the_text_files_hash(save, tmp_path):
    clean = read(
        save("t.csv", "head,relation,tail,stars,note\n1,r,007,4,x\n2,r,b,,\n2,r,c,4.5,07\n")
    ).graph
    typed = pa.table(
        {
            "stars": [4, None, 4.5],
            "Object": ["007", "b", "c"],
            "SUBJECT": [1, 2, 2],
            "predicate": ["r"] * 3,
            "note": ["x", None, "07"],
        }
    )
    parquet.write_table(typed, tmp_path / "t.parquet")
    assert (
        read(tmp_path / "t.parquet").graph.hash == read(typed.to_pandas()).graph.hash == clean.hash
    )
    parquet.write_table(typed.set_column(1, "Object", [["a", None, "c"]]), tmp_path / "gap.parquet")
    with pytest.raises(SourceError, match=r"Row 2 of .*gap\.parquet lacks an id"):
        read(tmp_path / "gap.parquet")
    with pytest.raises(SourceError, match="as Parquet"):
        read(save("cut.parquet", (tmp_path / "t.parquet").read_bytes()[:-9]))


@pytest.mark.parametrize(
    "nodes",
    [
        "person_id,name,type,born,source\na,Ann,Person;Admin,1990,web\nc,Cy,Person,,web\n",
        "id,name,type,born\na,Ann,Person;Admin,1990\nc,Cy,Person,\n",
        'Nodes\n\nLabel;born;ID;Class\nAnn;1990;a;"Person; Admin"\nCy;;c;Person\n',
        "person:ID\tname\t:LABEL\tborn:int\na\tAnn\tPerson;Admin\t1990\nc\tCy\tPerson\t\n",
    ],
)
def test_a_node_file_gives_names_types_and_properties(ws, save, nodes):
    ws.sync(save("nodes.csv", nodes), save("edges.tsv", "a\tr\tb\n"))
    rows = ws.query("MATCH (p:Person) RETURN p, p.name, p.born, p:Admin ORDER BY p", top=0)
    assert [list(row.values())[:4] for row in rows] == [
        ["a", "Ann", 1990, True],
        ["c", "Cy", None, False],
    ]


def test_neo4js_id_spaces_keep_equal_numbers_apart(save):
    edges = save("e.csv", ":START_ID(Person),:TYPE,:END_ID(Movie)\n1,ACTED_IN,1\n")
    graph = read(edges, save("n.csv", "id:ID(Movie),title\n1,Up\n")).graph
    assert graph.entities.all == ["Movie:1", "Person:1"]


def test_our_own_table_is_no_source_even_with_a_reviewers_column(save):
    reviewed = save("links.csv", "head,relation,tail,score,model,run,ok\nx,r,y,0.9,auto,1,no\n")
    assert read(save("facts.tsv", tsv(TRIPLES)), reviewed).graph.hash == graph_of(TRIPLES).hash
