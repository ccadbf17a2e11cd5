"""`kgplugin serve` in a process of its own: the JSON API, its guards, and its limits."""

import json
import shutil
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families

from helpers import WORLD, eventually
from local_servers import service

READ, WRITE = "a-read-token-of-some-length", "a-write-token-of-some-length"
PERU = {"head": "Peru", "relation": "language"}
CAPITALS = "MATCH (c)-[:language]->({id: $language}), (c)-[:capital]->(x) RETURN x"


def metric(running, name, **labels):
    families = text_string_to_metric_families(running.get("/metrics").text)
    samples = (sample for family in families for sample in family.samples)
    return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())


@pytest.mark.parametrize(
    ("verb", "options"),
    [
        ("predict", PERU),
        (
            "predict",
            {
                "tail": "Spanish",
                "relation": "language",
                "top": 3,
                "type": "Country",
                "explain": True,
            },
        ),
        ("predict", {"head": "Colombia", "top": 4, "min_score": 0.01}),
        ("predict", {**PERU, "tail": "French"}),
        ("predict", {"head": "Lima", "relation": "language"}),
        (
            "query",
            {"text": CAPITALS, "parameters": {"language": "Spanish"}, "top": 2, "explain": True},
        ),
        ("similar", {"entity": "Peru", "top": 3}),
        ("rules", {"relation": "language"}),
    ],
)
def test_a_verb_answers_as_in_python(api, verb, options):
    expected, reply = getattr(api.workspace, verb)(**options), api.ask(verb, **options)
    assert reply["rows"] == expected
    assert [reply[key] for key in ("columns", "model", "notes")] == [
        expected.columns,
        "auto",
        expected.notes,
    ]
    assert reply["version"] == api.workspace.version


def test_a_list_gets_the_best_of_each(api):
    rows = api.ask("predict", head=["Peru", "Colombia"], relation="language", top=2)["rows"]
    singly = [
        row
        for head in ("Peru", "Colombia")
        for row in api.workspace.predict(head, "language", top=2)
    ]
    assert rows == [row | {"score": pytest.approx(row["score"], rel=1e-4)} for row in singly]


def test_every_example_and_completion_runs_in_both_languages(api):
    examples = api.get("/v1/examples").json()["rows"]
    assert len(examples) > 4
    for example in examples:
        cypher, sparql = (
            api.ask("query", text=example[language])["rows"] for language in ("cypher", "sparql")
        )
        assert any(row["_predicted"] for row in cypher)
        assert sum(not row["_predicted"] for row in cypher) == sum(
            not row["_predicted"] for row in sparql
        )
    [first, *_] = api.get("/v1/complete", params={"text": "colom"}).json()["rows"]
    assert (
        api.ask("query", text=f"MATCH (c {first['cypher']}) RETURN c")["rows"][0]["c"]
        == WORLD + "Colombia"
    )


def test_openapi_describes_the_verbs_and_no_request_can_name_a_place(api):
    schema = api.get("/openapi.json").json()
    assert {
        f"/v1/{verb}" for verb in ("predict", "query", "sync", "train", "write", "undo")
    } < schema["paths"].keys()
    fields = {
        name
        for model in schema["components"]["schemas"].values()
        for name in model.get("properties", ())
    }
    assert "min_score" in fields
    assert fields.isdisjoint({"to", "on", "sources", "report", "queries", "file", "write"})


@pytest.mark.parametrize(
    ("verb", "body", "message"),
    [
        ("predict", {**PERU, "head": "Pery"}, "Did you mean 'Peru'"),
        ("predict", {**PERU, "topp": 1}, "Did you mean 'top'"),
        ("predict", {**PERU, "top": -1}, "top: input should be greater"),
        ("predict", {**PERU, "top": 10**6}, "the limit is 100,000"),
        ("predict", {**PERU, "head": ["Peru"] * 1001}, "at most 1,000"),
        ("predict", {**PERU, "model": "../other"}, "No model named"),
        ("predict", {"head": ["Peru"]}, "A list needs a relation"),
        ("write", {}, "writes nowhere else"),
        ("query", {}, "text: this key is needed"),
        ("query", {"text": "MATCH (a) SET a.x = 1"}, "SET is not supported"),
        (
            "query",
            {"text": "MATCH (a)-->(b), (c)-->(d) RETURN a", "top": 0},
            "the limit is 100,000",
        ),
        ("query", {"text": "RETURN 1", "write": True}, "unknown key 'write'"),
        ("sync", {"sources": ["other.tsv"]}, "unknown key 'sources'"),
        ("write", {"to": "links.tsv"}, "unknown key 'to'"),
        ("evaluate", {"report": "page.html"}, "unknown key 'report'"),
        ("train", {"name": "../elsewhere"}, "letters, digits"),
    ],
)
def test_a_mistake_is_a_400_with_its_cause(api, verb, body, message):
    assert message in api.ask(verb, 400, **body)["error"]


JSON_VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.sampled_from(["", "Peru", "language", "RETURN $x", "\ud800", "\0"]),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["x", "\0node"]), inner)
    ),
    max_leaves=4,
)
FIELDS = (
    "head tail relation top min_score model type text parameters timeout beam entity ids explain"
)


@given(
    st.sampled_from(["predict", "query", "similar", "rules", "names"]),
    st.sampled_from(FIELDS.split()),
    JSON_VALUES,
)
def test_no_body_is_a_fault_of_the_service(api, verb, field, value):
    sound = {"predict": PERU, "query": {"text": "RETURN 1"}, "similar": {"entity": "Peru"}}.get(
        verb, {}
    )
    reply = api.post(
        f"/v1/{verb}",
        content=json.dumps(sound | {field: value}),
        headers={"Content-Type": "application/json"},
    )
    assert reply.status_code in (200, 400)


@pytest.mark.parametrize(
    "content", ["{", "[" * 100_000, "[]", b"\xff"], ids=lambda text: repr(text[:2])
)
def test_a_body_that_is_no_json_object_is_a_400(api, content):
    reply = api.post("/v1/predict", content=content, headers={"Content-Type": "application/json"})
    assert (reply.status_code, list(reply.json())) == (400, ["error"])


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://elsewhere.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "rebound.example", "Origin": "http://rebound.example"},
        {"Host": "127.0.0.1.rebound.example"},
    ],
)
def test_a_page_from_elsewhere_cannot_drive_it(api, headers):
    for reply in (
        api.post("/v1/train", json={}, headers=headers),
        api.get("/sparql?query=ASK{}", headers=headers),
    ):
        assert reply.status_code == 403
        assert "access-control-allow-origin" not in reply.headers
    assert api.post(
        "/v1/predict", json=PERU, headers={"Origin": api.url, "Sec-Fetch-Site": "same-origin"}
    ).is_success


def test_a_form_cannot_pass_for_json(api):
    assert (
        api.post("/v1/train", content="{}", headers={"Content-Type": "text/plain"}).status_code
        == 400
    )
    assert not any(job["verb"] == "train" for job in api.get("/v1/jobs").json())


@pytest.mark.parametrize(
    ("options", "tokens", "message"),
    [
        (["--host", "0.0.0.0"], {}, "needs a token"),
        (["--host", ""], {}, "needs a token"),
        (["--host", "0.0.0.0"], {"READ": "short"}, "at least 16"),
        ([], {"READ": READ, "WRITE": READ}, "are equal"),
        (["--max-rows", 0], {}, "max_rows"),
    ],
)
def test_an_unsafe_start_is_refused(cli, monkeypatch, options, tokens, message):
    for name, token in tokens.items():
        monkeypatch.setenv(f"KGPLUGIN_{name}_TOKEN", token)
    said = cli("serve", "--port", 0, *options, status=2).output
    assert message in said
    assert READ not in said


def test_a_port_in_use_is_explained(cli, api):
    on_interrupt = signal.getsignal(signal.SIGINT)
    assert "another --host or --port" in cli("serve", "--port", api.base_url.port, status=1).output
    assert signal.getsignal(signal.SIGINT) is on_interrupt


@pytest.fixture(scope="module")
def strict(_trained_world, tmp_path_factory):
    folder = shutil.copytree(_trained_world, tmp_path_factory.mktemp("strict") / "workspace")
    limits = "--max-body", 5000, "--max-requests", 2, "--allow-host", "kg.example"
    with service(folder, *limits, KGPLUGIN_READ_TOKEN=READ, KGPLUGIN_WRITE_TOKEN=WRITE) as running:
        running.headers["Authorization"] = f"Bearer {READ}"
        yield running


def test_tokens_are_separate_and_never_logged(strict):
    def status(method, path, token, **more):
        return strict.request(
            method, path, headers={"Authorization": token and f"Bearer {token}"}, **more
        ).status_code

    assert [status("GET", path, "") for path in ("/health", "/", "/console/main.js")] == [200] * 3
    assert {
        status("GET", path, token)
        for path in ("/v1/info", "/metrics", "/sparql", "/v1/jobs")
        for token in ("", "wrong")
    } == {401}
    assert [status("POST", "/v1/predict", token, json=PERU) for token in (READ, WRITE)] == [
        200,
        200,
    ]
    changes = {
        "sync": {},
        "train": {},
        "write": {},
        "undo": {"run": "x"},
        "models": {"use": "auto"},
    }
    assert {status("POST", f"/v1/{verb}", READ, json=body) for verb, body in changes.items()} == {
        403
    }
    assert status("POST", "/v1/models", WRITE, json={"use": "auto"}) == 200
    assert strict.job("write", dry_run=True, limit=3)["total"] > 3
    assert [
        status("GET", f"/sparql?query=ASK{{}}&token={token}", "") for token in (READ, WRITE)
    ] == [200, 401]
    assert status("GET", f"/v1/info?token={READ}", "") == 401
    assert strict.get("/health", headers={"Host": "kg.example"}).is_success
    assert "token-of" not in json.dumps(strict.log()) + strict.get("/metrics").text


def test_a_large_body_is_a_413_whether_or_not_it_is_announced(strict):
    for content in (b" " * 5001, iter([b" " * 2000] * 3)):
        assert strict.post("/v1/query", content=content).status_code == 413


def abandonable(running, text):
    body, caller = (
        json.dumps({"text": text}).encode(),
        socket.create_connection(("127.0.0.1", running.base_url.port)),
    )
    head = f"POST /v1/query HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {READ}\r\n"
    caller.sendall(
        f"{head}Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n".encode()
        + body
    )
    return caller


def test_too_many_queries_are_a_429_and_those_whose_clients_leave_are_stopped(strict):
    slow = (
        "UNWIND range(1, 700) AS n MATCH ({id: 'Peru'})-[:borders]->()-[:language]->(l) RETURN n, l"
    )
    with abandonable(strict, slow), abandonable(strict, slow):
        eventually(lambda: metric(strict, "kgplugin_requests_in_progress", lane="queries") == 2)
        refused = strict.post("/v1/query", json={"text": "RETURN 1"})
        assert (refused.status_code, refused.headers["Retry-After"]) == (429, "1")
        assert strict.ask("predict", **PERU)["rows"]
    eventually(lambda: metric(strict, "kgplugin_requests_in_progress") == 0)
    assert metric(strict, "kgplugin_requests_total", route="/v1/query", status="200") == 0
    assert strict.ask("query", text="RETURN 1 AS one")["rows"][0]["one"] == 1


def test_a_costly_query_is_a_400(api):
    costly = "UNWIND range(1, 9000) AS n MATCH ({id: 'Peru'})-[:borders]->()-[:language]->(l) RETURN n, l"
    assert "the limit is 200,000,000" in api.ask("query", 400, text=costly)["error"]


def test_requests_are_logged_and_counted(api):
    before = metric(api, "kgplugin_requests_total", route="/v1/jobs/{job}", status="404")
    assert api.get("/v1/jobs/none").status_code == 404
    line = eventually(lambda: [line for line in api.log() if line.get("path") == "/v1/jobs/none"])[
        -1
    ]
    assert (line["event"], line["status"], line["level"]) == ("request", 404, "info")
    assert (
        metric(api, "kgplugin_requests_total", route="/v1/jobs/{job}", status="404") == before + 1
    )
    assert metric(api, "kgplugin_triples") == api.workspace.info()["triples"]
    assert api.get("/health").json() == {"status": "ok", "ready": True}


def test_first_traffic_and_a_swap_under_load_give_only_right_answers(world):
    heads = ["Peru", "Colombia", "France", "Mali", "Nowhere"]

    def truth():
        found = {head: world.predict(head, "language", top=3) for head in heads[:-1]}
        found["query"] = world.query(CAPITALS, parameters={"language": "Spanish"}, top=3)
        return {world.version: found}

    def client(number):
        seen = []
        with httpx.Client(base_url=running.url, timeout=120, trust_env=False, verify=False) as own:
            while not seen or seen[-1][1].get("version") != awaited[0]:
                key = ["query", *heads][(number + len(seen)) % 6]
                query = {"text": CAPITALS, "parameters": {"language": "Spanish"}}
                verb, body = (
                    ("query", query) if key == "query" else ("predict", {**PERU, "head": key})
                )
                reply = own.post(f"/v1/{verb}", json=body | {"top": 3})
                assert reply.status_code == (400 if key == "Nowhere" else 200), reply.text
                seen.append((key, reply.json()))
        return seen

    def brief(rows):
        return [
            (
                row.get("tail") or row["x"],
                pytest.approx(row.get("score") or row["_score"], rel=1e-3),
            )
            for row in rows
        ]

    world.train("distmult", dim=16, epochs=5)
    expected, awaited = truth(), ["a version to come"]
    with service(world.path) as running, ThreadPoolExecutor(32) as pool:
        clients = [pool.submit(client, number) for number in range(32)]
        eventually(
            lambda: (
                metric(running, "kgplugin_requests_total", status="200") > 200
                or any(c.done() for c in clients)
            )
        )
        world.models(use="distmult")
        expected |= truth()
        awaited[0] = world.version
        answers = [
            (key, reply) for each in clients for key, reply in each.result() if key != "Nowhere"
        ]
    assert {reply["version"] for _, reply in answers} == expected.keys()
    for key, reply in answers:
        rows = expected[reply["version"]][key]
        assert [
            (r.get("tail") or r["x"], r.get("score") or r["_score"]) for r in reply["rows"]
        ] == brief(rows)


def test_a_parameter_that_is_not_unicode_is_a_400(api):
    body = json.dumps({"text": "RETURN $a AS a", "parameters": {"a": {"\ud800": 1}}})
    reply = api.post("/v1/query", content=body, headers={"Content-Type": "application/json"})
    assert "not valid Unicode" in reply.json()["error"]
