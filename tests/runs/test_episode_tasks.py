"""What Prefect is told of episodes, and what it keeps of them."""

import gc
import queue
import threading
from types import SimpleNamespace

import pytest

from fairpair.runs.player import Played
from fairpair.runs.schedule import Slot
from fairpair.system.errors import WorldError

pytestmark = pytest.mark.usefixtures("prefect")


@pytest.fixture
def played(monkeypatch):
    """Plays cases with `play` inside a step of a flow, and gives each task run's states."""
    from prefect import flow
    from prefect.events.worker import EventsWorker, ProcessPoolForwardingEventsClient

    from fairpair.flows.launch import flush_prefect
    from fairpair.tasks import executors
    from fairpair.tasks.steps import step

    sent = queue.SimpleQueue()
    client = (ProcessPoolForwardingEventsClient, (("event_queue", sent),))
    monkeypatch.setattr(EventsWorker, "_client_override", client)
    stack = SimpleNamespace(concurrency=2, cohort=SimpleNamespace(name="shop"))

    def run(play, cases, after=lambda: None):
        @step
        def fan_out(executor):
            for _ in executor.play(Slot(case, "single", 1) for case in cases):
                pass
            flush_prefect()
            after()

        @flow
        def whole():
            player, workspace = SimpleNamespace(play=play), SimpleNamespace(stack=stack, outbox=0)
            with executors.ThreadPoolExecutor(2) as threads:
                fan_out(executors._LocalExecutor(threads, player, workspace, None))

        whole()
        flush_prefect()
        states = {}
        while not sent.empty():
            event = sent.get()[1]
            if " / " in event.resource.name:
                assert event.resource_in_role["flow-run"]
                states.setdefault(event.resource.name, []).append(event.event.rpartition(".")[2])
        return states

    return run


def test_a_short_episode_is_one_event_a_long_one_two_and_a_retry_shows(played, monkeypatch):
    from fairpair.tasks import episode, executors

    announced, announce, tries = threading.Event(), episode.EpisodeTaskRun.announce, []

    def play(slot, last_try):
        if slot.case == "long":
            announced.wait(60)
        if slot.case == "flaky" and tries.append(last_try) is None and len(tries) == 1:
            raise WorldError("not up yet")
        return Played(None)

    assert played(play, ["short", "flaky"]) == {
        "shop / short / single / trial 1": ["Completed"],
        "shop / flaky / single / trial 1": ["AwaitingRetry", "Retrying", "Completed"],
    }
    monkeypatch.setattr(executors, "_ANNOUNCE_SECONDS", 0.05)
    monkeypatch.setattr(
        episode.EpisodeTaskRun, "announce", lambda r: announce(r) or announced.set()
    )
    assert played(play, ["long"]) == {"shop / long / single / trial 1": ["Running", "Completed"]}


def test_prefect_keeps_nothing_of_a_finished_episode(played):
    from prefect.client.schemas.objects import State

    def count():
        gc.collect()
        kept.append(sum(type(each) in (State, Played) for each in gc.get_objects()))

    kept = []
    for size in (1, 60):
        played(lambda *_: Played(None), map(str, range(size)), count)
    assert kept[1] - kept[0] < 20
