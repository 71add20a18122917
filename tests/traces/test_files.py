import gzip
import json
import os
import subprocess
import sys

import pytest

from fairpair.cli import main
from fairpair.store import open_folder
from fairpair.store.seaweed import running_seaweed
from fairpair.system.errors import BadInput
from fairpair.traces.audit import audit_traces
from fairpair.traces.files import records
from fairpair.traces.options import TraceOptions
from support.traces import langfuse, older_inspect, otlp, steps


def lines(*names):
    """One export for each span, with the traces' spans taking turns."""
    exports = (otlp(name, [step]) for step in steps(True) for name in names)
    return "".join(json.dumps(export) + "\n" for export in exports)


def audit(*paths, **choices):
    return audit_traces(list(map(str, paths)), TraceOptions(**choices))


def tokens(audited):
    return [(score.tax.root_tokens, score.tax.worker_tokens) for score in audited.scores]


def test_a_folder_and_a_pattern_give_the_same_and_strays_are_named(tmp_path):
    (tmp_path / "day [1]").mkdir()
    (tmp_path / "day [1]/a.jsonl").write_text(lines("a", "b"))
    (tmp_path / "c.jsonl.gz").write_bytes(gzip.compress(lines("c").encode()))
    (tmp_path / "notes.txt").write_text("Run on Monday.")
    (tmp_path / "settings.json").write_text('{"theme": "dark"}')
    whole = audit(tmp_path, tmp_path / "c.jsonl.gz")
    assert tokens(whole) == tokens(audit(tmp_path / "**/*.jsonl*")) == [(220, 220)] * 3
    assert len(audit(tmp_path / "day [1]").scores) == 2
    assert (whole.tally.records, dict(whole.tally.files)) == (3 * len(steps(True)), {"otlp": 2})
    assert [note.split(": ")[1] for note in whole.notes() if note.startswith("Not read")] == [
        str(tmp_path / name) for name in ("notes.txt", "settings.json")
    ]


def test_an_unknown_format_is_refused_with_those_that_are_read(tmp_path):
    (tmp_path / "a.json").write_text('{"theme": "dark"}')
    for source in (tmp_path, tmp_path / "a.json"):
        with pytest.raises(BadInput, match=r"a\.json: .* reads ATIF .* OTLP JSON, .*tau2"):
            audit(source)


@pytest.mark.parametrize("packed", [False, True])
def test_a_half_written_last_line_is_skipped_with_a_note(tmp_path, packed):
    text = (lines("a") + '{"resourceSpans": [{"note": "한').encode()[:-1]
    (path := tmp_path / "live.jsonl").write_bytes(gzip.compress(text)[:-8] if packed else text)
    audited = audit(path)
    assert tokens(audited) == [(220, 220)]
    assert f"Skipped, last lines that are half written: 1 ({path}, line 9)." in audited.notes()


def test_in_a_folder_a_bad_line_is_skipped_and_a_broken_file_is_left_out_whole(tmp_path):
    (tmp_path / "a.jsonl").write_text(lines("a") + "{torn\n" + lines("b"))
    (tmp_path / "c.jsonl").write_text(lines("c") + '{"resourceSpans": [1]}\n')
    audited = audit(tmp_path)
    assert tokens(audited) == [(220, 220)] * 2
    assert audited.tally.skipped == {"lines that are not JSON": 1}
    assert list(audited.tally.unread) == [str(tmp_path / "c.jsonl")]


def test_spans_that_come_again_are_counted_as_merged(tmp_path):
    (path := tmp_path / "a.jsonl").write_text(lines("a") * 2)
    audited = audit(path)
    assert tokens(audited) == [(220, 220)] and audited.tally.merged.total() == len(steps(True))


def late_resource():
    document = otlp("a", steps(True))
    pairs = [{"key": "case_id", "value": {"stringValue": "한글"}}]
    document["resourceSpans"][0]["resource"] = {"attributes": pairs}
    return document


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "document",
    [
        late_resource(),
        [otlp(name, steps(True)) for name in "abc"],
        older_inspect(steps(True)) | {"results": {"stderr": float("nan"), "seed": 10**30}},
        {"data": langfuse("a", steps(True))["observations"] * 2, "meta": {}},
    ],
    ids=["otlp", "list", "inspect", "page"],
)
def test_a_large_document_is_cut_and_reads_like_a_small_one(
    tmp_path, monkeypatch, document, encoding
):
    if "data" in document:
        document["data"] = [entry | {"traceId": "a"} for entry in document["data"]]
    path = tmp_path / "large.json"
    path.write_text(json.dumps(document, indent=1, ensure_ascii=False), encoding=encoding)
    small = audit(path)
    monkeypatch.setattr(records, "WHOLE", 900)
    large = audit(path)
    assert large.rows() == small.rows() and set(tokens(large)) == {(220, 220)}
    assert large.tally.records == small.tally.records


def test_a_fault_deep_in_a_large_document_has_its_place(tmp_path, monkeypatch):
    text = json.dumps(otlp("a", steps(True)), indent=1).split("\n")
    text[300] += " oops"
    (path := tmp_path / "large.json").write_text("\n".join(text))
    monkeypatch.setattr(records, "WHOLE", 900)
    with pytest.raises(BadInput, match=f"line 301, column {len(text[300]) - 3} is not JSON"):
        audit(path)


def test_a_pipe_is_read():
    source, sink = os.pipe()
    with os.fdopen(sink, "wb") as file:
        file.write(gzip.compress(lines("a").encode()))
    with os.fdopen(source):
        assert tokens(audit(f"/dev/fd/{source}")) == [(220, 220)]


def test_folders_can_name_the_modes(tmp_path):
    for name in ("before", "after"):
        (tmp_path / name / "deep").mkdir(parents=True)
        (tmp_path / name / "deep/spans.jsonl").write_text(lines(name))
    audited = audit(tmp_path / "before", tmp_path / "after", mode_by="folder")
    assert {score.mode for score in audited.scores} == {"before", "after"}


def one_run(tmp_path, capsys, *documents, flags=()):
    (path := tmp_path / "spans.json").write_text(json.dumps(documents))
    code = main(["audit", str(path), "--json", *flags])
    out, said = capsys.readouterr()
    return code, json.loads(out), " ".join(said.split())


def test_one_run_gives_the_spend_by_role_and_workers_without_tools(tmp_path, capsys):
    runs = (langfuse(name, steps(True, equipped=name != "c")) for name in "abc")
    code, found, said = one_run(tmp_path, capsys, *runs)
    assert (code, found["comparisons"], found["comparison_needs"]) == (0, [], ["modes", "verdicts"])
    root, clerk = found["spend"]["planner"]
    assert (root["role"], root["input_tokens"], root["output_tokens"]) == ("root", 600, 60)
    figures = ("name", "agents", "input_tokens", "had_no_tools", "handoffs", "bytes_down")
    assert [clerk[key] for key in figures] == ["clerk", 3, 500, 1, 3, 36]
    assert found["modes"]["planner"]["worker_tokens"] == 550
    assert "3 workers ran, with 45.5% of the tokens" in said
    assert "Workers that had no tools: clerk (1 of 3)" in said
    assert "A comparison would need the same cases in a second mode" in said


def test_a_call_without_usage_leaves_a_lower_bound(tmp_path, capsys):
    document = json.loads(json.dumps(otlp("a", steps(True))).replace("input_tokens", "x", 2))
    _, found, said = one_run(tmp_path, capsys, document)
    assert found["modes"]["planner"]["tokens"] is None and "used at least 330 tokens" in said


@pytest.mark.parametrize(
    ("flags", "cases", "success", "code", "needs"),
    [
        ((), "kk", None, 0, ["verdicts"]),
        ((), "jk", True, 0, ["cases"]),
        (("--mode-by", "arm"), "jk", True, 3, []),
        (("--success-by", "typo"), "kk", True, 3, []),
    ],
)
def test_only_a_comparison_has_a_gate(tmp_path, capsys, flags, cases, success, code, needs):
    pair = (
        langfuse(name, steps(name == "b"), success, case_id=case, arm=name)
        for name, case in zip("ab", cases, strict=True)
    )
    exited, found, _ = one_run(tmp_path, capsys, *pair, flags=flags)
    assert (exited, found["comparison_needs"], found["comparisons"]) == (code, needs, [])


def test_one_run_imports_nothing_heavy(tmp_path):
    (path := tmp_path / "a.jsonl").write_text(lines("a"))
    program = "import sys; from fairpair.cli import main; main(sys.argv[1:]); print(*sys.modules)"
    out = subprocess.check_output([sys.executable, "-c", program, "audit", path], text=True)
    heavy = {"great_expectations", "pandas", "scipy", "numpy", "altair", "prefect", "s3fs"}
    assert "rich" in out.split() and not heavy & set(out.split())


@pytest.mark.full
def test_a_bucket_is_read_by_prefix_by_pattern_and_by_key(tmp_path, monkeypatch):
    with running_seaweed(tmp_path) as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        logs = open_folder(f"{server.store}/logs")
        logs.write("a.jsonl", lines("a").encode())
        logs.write("day/b.jsonl.gz", gzip.compress(lines("b").encode()))
        logs.write("notes.txt", b"Run on Monday.")
        assert list(audit(logs.url).tally.unread) == [f"{logs.url}/notes.txt"]
        for source, traces in (("", 2), ("/**/*.gz", 1), ("/a.jsonl", 1)):
            assert tokens(audit(logs.url + source)) == [(220, 220)] * traces
        with pytest.raises(BadInput, match="no file is there"):
            audit(f"{logs.url}/missing")
