import bz2
import gzip
import lzma

import pyarrow as pa
import pyoxigraph as ox
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import read, spelled, triples_of
from kgplugin import SourceError
from kgplugin_connectors import files
from kgplugin_connectors.rdf import documents
from kgplugin_connectors.values import RDF_TYPE, XSD
from w3c_syntax import syntax_results

text = st.text(st.sampled_from('ab <>."\\\n\r\t\0\x7f_:@^é\U0001f600\ufffe'), max_size=6)
iris = st.sampled_from(["http://x/a", "http://x/b", "urn:c", "http://x/é%20#f"]).map(ox.NamedNode)
literals = st.one_of(
    text.map(ox.Literal),
    st.builds(ox.Literal, text, language=st.sampled_from(["en", "de-ch"])),
    st.builds(ox.Literal, text, datatype=st.just(ox.NamedNode(XSD + "date"))),
)
graphs = st.one_of(st.just(ox.DefaultGraph()), iris, st.just(ox.BlankNode("g")))
LINK = ox.Quad(*map(ox.NamedNode, ("http://x/a", "http://x/b", "urn:c")))


@pytest.mark.parametrize("ending", [".nt", ".nq", ".ttl", ".trig", ".jsonld"])
@given(st.lists(st.builds(ox.Quad, iris, iris, iris | literals, graphs), max_size=12))
def test_statements_come_through_as_the_library_reads_them(save, monkeypatch, ending, quads):
    monkeypatch.setattr(files, "_BLOCK_BYTES", 100)
    syntax, quads = documents.SYNTAXES[ending], [LINK, *quads]
    statements = quads if syntax.supports_datasets else [quad.triple for quad in quads]
    graph = read(save(f"graph{ending}", ox.serialize(statements, format=syntax))).graph
    links = {(s.value, p.value, o.value) for s, p, o, _ in quads if isinstance(o, ox.NamedNode)}
    assert triples_of(graph) == links
    assert set(spelled(graph, "literals")) == {
        (p.value, s.value, o.value, o.datatype.value, o.language or "")
        for s, p, o, _ in quads
        if isinstance(o, ox.Literal)
    }


def test_six_syntaxes_and_four_compressions_give_one_hash(save, world_file):
    triples = [quad.triple for quad in ox.parse(path=world_file)]
    documents_ = {
        e: ox.serialize(triples, format=syntax) for e, syntax in documents.SYNTAXES.items()
    }
    saved = [save(f"world{ending}", content) for ending, content in documents_.items()]
    packers = {".gz": gzip.compress, ".bz2": bz2.compress, ".xz": lzma.compress}
    packers[".zst"] = lambda content: pa.compress(content, "zstd", asbytes=True)
    saved += [save(f"W.NT{end}", pack(documents_[".nt"])) for end, pack in packers.items()]
    saved += [
        save(f"windows{ending}", b"\xef\xbb\xbf" + content.replace(b"\n", b"\r\n"))
        for ending, content in documents_.items()
    ]
    assert {read(file).graph.hash for file in saved} == {read(world_file).graph.hash}


def test_types_blank_nodes_and_skipped_statements(save):
    document = "@prefix : <http://x/> . :a a :T ; :p _:n, [ :q 1 ], _:n ; :says <<( :a :p :b )>> ."
    saved = save("one.ttl", document), save("two.ttl", document)
    pulled = read(*saved)
    assert spelled(pulled.graph, "memberships") == [("http://x/T", "http://x/a")]
    assert RDF_TYPE not in pulled.graph.relations.all
    assert len(pulled.graph.links) == 4  # each file has two blank nodes of its own
    assert pulled.skipped == {"statements about RDF 1.2 triple terms": 2, "repeated statements": 3}
    assert read(*saved).graph.hash == pulled.graph.hash


GOOD = b"<http://x/a> <http://x/p> <http://x/b> .\n"


@pytest.mark.parametrize(
    "line",
    [
        b"<http://x/a> <http://x/p> .\n",
        b"<relative> <http://x/p> <http://x/b> .\n",
        b"<http://x/%zz> <http://x/p> <http://x/b> .\n",
        b'<http://x/a> <http://x/p> "\xff" .\n',
        b'<http://x/a> <http://x/p> "x"^^<no|iri> .\n',
    ],
)
def test_a_bad_line_is_named(save, monkeypatch, line):
    monkeypatch.setattr(files, "_BLOCK_BYTES", 100)
    with pytest.raises(SourceError, match=r"bad\.nt is not valid N-Triples.*line 8"):
        read(save("bad.nt", GOOD * 7 + line + GOOD))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("empty.ttl", b"", "no links"),
        ("cut.nt.gz", gzip.compress(GOOD * 999)[:-20], "is whole"),
        ("cut.ttl.gz", gzip.compress(GOOD * 999)[:-20], "is whole"),
        ("plain.ttl.gz", GOOD, "compressed as its ending says"),
        ("turtle.rdf", b"@prefix : <http://x/> . :a :b :c .", "not valid RDF/XML"),
        ("cut.rdf", ox.serialize([LINK.triple], format=ox.RdfFormat.RDF_XML)[:-10], "not valid"),
        ("graph.docx", GOOD, "ending"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unreadable_files(save, name, content, message):
    with pytest.raises(SourceError, match=message):
        read(save(name, content))


def test_schema_org_gives_one_hash_in_five_syntaxes(data):
    graphs = [read(file).graph for file in data.glob("rdf/schemaorg-*")]
    assert len(graphs) == 5
    assert len({graph.hash for graph in graphs}) == 1
    assert sum(len(spelled(graphs[0], t)) for t in ("edges", "memberships", "literals")) == 17_949


@pytest.mark.parametrize(
    ("suite", "size"),
    [("turtle", 219), ("trig", 241), ("xml", 126), ("n-triples", 41), ("n-quads", 53)],
)
def test_the_w3c_syntax_suites(data, tmp_path, suite, size):
    results = dict(syntax_results(data / f"w3c/rdf-{suite}.tar.gz", tmp_path))
    assert (len(results), [name for name, is_right in results.items() if not is_right]) == (
        size,
        [],
    )
