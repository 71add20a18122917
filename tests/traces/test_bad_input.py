import io
import json
import random
import zipfile

import pytest

from fairpair.cli import main
from fairpair.system import limits
from fairpair.system.errors import BadInput
from fairpair.traces.audit import audit_traces
from fairpair.traces.options import TraceOptions
from support.exported import played
from support.traces import bare, langfuse, older_inspect, open_inference, otlp, steps

SOUND = [
    otlp("a", steps(True)),
    otlp("a", steps(True), open_inference),
    otlp("a", steps(True), bare),
    langfuse("a", steps(True), success=False),
    older_inspect(steps(True)),
]
ODD = [None, True, -1, 0, 1e400, 10**30, "", "x", "\ud800", "[", "[1]", '{"a":[]}', "²", [], {}]
ODD += [[[]], [None], [{}], {"": {}}, "boss", "t1", "9999-12-31T23:59:59-23:00", "attachment://a"]


def zipped(**members):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, value in members.items():
            archive.writestr(name, json.dumps(value))
    return data.getvalue()


def eval_file(**sample):
    log = older_inspect(steps(True))
    return zipped(
        **{"header.json": {"eval": log["eval"]}, "samples/1.json": log["samples"][0] | sample}
    )


def mutated(value, pick):
    """The value with one part replaced or removed, also inside a string of JSON."""
    if isinstance(value, str) and value[:2] in ("[{", '{"') and pick.random() < 0.8:
        return json.dumps(mutated(json.loads(value), pick))
    if not (value and isinstance(value, dict | list)) or pick.random() < 0.04:
        return pick.choice(ODD)
    copy = value.copy()
    keys = list(copy if isinstance(copy, dict) else range(len(copy)))
    (key,) = pick.choices(keys, [len(str(copy[key])) ** 0.7 + 1 for key in keys])
    if pick.random() < 0.05:
        del copy[key]
    else:
        copy[key] = mutated(copy[key], pick)
    return copy


def survives(path, data):
    path.write_bytes(data)
    try:
        rows = audit_traces([str(path)], TraceOptions()).rows()
    except BadInput as error:
        assert str(path) in str(error)
        return False
    json.dumps(rows, allow_nan=False, ensure_ascii=False).encode()
    return True


@pytest.mark.parametrize("number", range(len(SOUND)))
def test_mutated_traces_are_read_or_refused(tmp_path, number, rounds=100):
    outcomes = set()
    for seed in range(rounds):
        pick, document = random.Random(seed), SOUND[number]
        for _ in range(pick.randint(1, 4)):
            document = mutated(document, pick)
        outcomes.add(survives(tmp_path / "t.json", json.dumps(document).encode()))
    assert outcomes == {True, False}


def test_damaged_archives_are_read_or_refused(tmp_path, rounds=200):
    assert survives(tmp_path / "t.eval", eval_file())
    for seed in range(rounds):
        pick, data = random.Random(seed), bytearray(eval_file())
        data[pick.choice([pick.randrange(len(data)), -pick.randint(1, 150)])] = pick.randrange(256)
        survives(tmp_path / "t.eval", bytes(data))


def circle():
    return json.dumps(otlp("a", [("a", "b", "agent", 0, 1, None), ("b", "a", "agent", 0, 1, None)]))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("", "it is empty"),
        (json.dumps(SOUND[0])[:-40], "is not JSON"),
        ("\n".join(json.dumps(SOUND[0])[:n] for n in (None, 99, None)), "line 2, column"),
        ('{"a": 1}', "not in a known trace format"),
        ("[]", "holds no trace"),
        ("[" * 100_000, "nested more than 100 levels"),
        ("9" * 10_000, "digits"),
        (b"\x1f\x8b\x08\xff\xfe\xfd", "gzip stream is cut off"),
        (b"\x89PNG\xff\xfe", "not UTF-8"),
        ('{"resourceSpans": [{"scopeSpans": [{"spans": [{"name": "x"}]}]}]}', "lacks a traceId"),
        ('{"id": "t", "observations": ["o1"]}', "Download the whole trace"),
        (circle(), "circle"),
        (json.dumps(otlp("a", steps(False)[:1])), "no span is a model call"),
        (zipped(other=1), "not an Inspect log"),
        (eval_file()[:200], "damaged"),
        (eval_file(events=[]), "sample 1, epoch 1: it has no list of events"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "bytes",
)
def test_a_broken_file_is_named(tmp_path, capsys, data, message):
    path = tmp_path / "broken.json"
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    assert main(["audit", str(path)]) == 2
    said = capsys.readouterr().err
    assert str(path) in said and message in said


@pytest.mark.parametrize(
    "source", [[], ["missing.json"], ["missing/*"], ["langfuse:user=1"], ["langfuse:to=x"]]
)
def test_a_source_that_is_none_is_bad_input(source):
    assert main(["audit", *source]) == 2


def test_an_oversized_record_is_refused(tmp_path, monkeypatch):
    path = tmp_path / "big.json"
    path.write_text(json.dumps({"observations": ["x" * 6 * limits.MIB]}))
    monkeypatch.setattr(limits, "TRACE_FILE_BYTES", 5 * limits.MIB)
    with pytest.raises(BadInput, match=r"big\.json: one record in it is larger than 5 MiB"):
        audit_traces([str(path)], TraceOptions())


@pytest.mark.parametrize(
    ("limit", "message"),
    [
        ("TRACE_UNPACKED_BYTES", "unpacks to more than"),
        ("TRACE_FILE_BYTES", "samples/1.json in it is larger"),
        ("TRACE_MESSAGES", "more than 2,000 messages"),
    ],
)
def test_an_archive_that_swells_is_refused(tmp_path, monkeypatch, limit, message):
    event = {"event": "model", "timestamp": "2026-01-01", "input_refs": [[0, 100]] * 100}
    path = tmp_path / "swells.eval"
    path.write_bytes(eval_file(events=[event], events_data={"messages": [{"role": "user"}] * 100}))
    monkeypatch.setattr(limits, limit, 2000)
    with pytest.raises(BadInput, match=message):
        audit_traces([str(path)], TraceOptions())


def test_spans_nested_thousands_deep_are_read(tmp_path):
    chain = [(f"s{n}", f"s{n - 1}" if n else None, "agent", 0, 20, None) for n in range(3000)]
    found = [*chain, ("boss", "s2999", "agent", 0, 20, None), *steps(False)[1:]]
    assert survives(tmp_path / "deep.json", json.dumps(otlp("a", found)).encode())


@pytest.mark.full
@pytest.mark.parametrize("name", ["atif", "exported", "tau-bench", "tau2"])
def test_mutated_results_are_read_or_refused(tmp_path, name, rounds=200):
    from tests.traces import test_atif, test_tau

    if name == "exported":
        test_atif.exported(played(), tmp_path)
    sound = {
        "atif": lambda: test_atif.boss(
            {"trajectory_id": "counter"}, subagent_trajectories=[test_atif.counter()]
        ),
        "exported": lambda: json.loads((tmp_path / "1.json").read_text()),
        "tau-bench": lambda: [test_tau.run(0.0, test_tau.RIGHT, outputs={"12": False})],
        "tau2": lambda: test_tau.result(test_tau.simulation("a", 0.0, "8")),
    }[name]()
    outcomes = set()
    for seed in range(rounds):
        pick, document = random.Random(seed), sound
        for _ in range(pick.randint(1, 3)):
            document = mutated(document, pick)
        outcomes.add(survives(tmp_path / "t.json", json.dumps(document).encode()))
    assert outcomes == {True, False}
