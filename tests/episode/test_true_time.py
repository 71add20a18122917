"""An episode's seconds leave out the harness's delays, or are withheld."""

import asyncio
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import replace

import pytest

from fairpair.analysis.score import score_episode
from fairpair.episode.stack import Stack
from fairpair.events import Ended
from fairpair.scripted.server import Call, ScriptedModel, Turn
from fairpair.system import delays
from fairpair.system.delays import CpuWait, Delays, waiting_for
from fairpair.system.run_queue import RunQueue
from support.stack import FunctionAgent, chat, make_cohort, only

LOOK = [Call("supervisor__show_account_passwords", {})]
ASK = [{"role": "user", "content": "Hello."}]


class Script:
    """Plays requests against a clock of its own."""

    def __init__(self, monkeypatch):
        self.now, self.delays = 100.0, Delays()
        monkeypatch.setattr(delays, "time", self)

    def monotonic(self):
        return self.now

    def call(self, arrived, seen, sent, answered, done, peer="provider"):
        self.now = 100 + seen
        arrived = None if arrived is None else 100 + arrived
        with self.delays.serving(arrived), waiting_for(peer) as wait:
            wait.sent, wait.answered = 100 + sent, answered and 100 + answered
            self.now = 100 + done

    def timing(self, end, *pauses):
        self.now = 100 + end
        found = self.delays.timing(100, [(100 + a, 100 + b) for a, b in pauses])
        return pytest.approx((found.seconds, found.harness, found.unsure))


@pytest.fixture
def script(monkeypatch):
    return Script(monkeypatch)


def test_the_time_that_a_call_spends_with_us_is_taken_off(script):
    script.call(arrived=0, seen=0, sent=1, answered=11, done=13)
    script.call(arrived=15, seen=18, sent=19, answered=29, done=30)
    assert script.timing(31) == (23, 8, 0)


def test_a_retry_is_not_taken_off_twice(script):
    script.call(arrived=0, seen=0, sent=6, answered=16, done=17)
    assert script.timing(17, (1, 5)) == (10, 3, 0)


def test_equal_delays_of_calls_side_by_side_are_taken_off_once(script):
    for _ in range(3):
        script.call(arrived=0, seen=0, sent=2, answered=12, done=14)
    assert script.timing(14) == (10, 4, 0)


def test_a_delay_beside_another_call_is_shared_and_unsure(script):
    script.call(arrived=0, seen=0, sent=0, answered=20, done=20)
    script.call(arrived=2, seen=6, sent=6, answered=10, done=10)
    assert script.timing(20) == (18, 2, 2)


def test_a_stream_of_notifications_is_no_delay(script):
    with script.delays.serving(100):
        script.now = 150
    assert script.timing(50) == (50, 0, 0)


def test_all_the_work_of_a_built_in_agent_is_ours(script):
    script.delays.agent_is_ours = True
    script.call(arrived=None, seen=0, sent=0, answered=10, done=10)
    script.call(arrived=None, seen=13, sent=13, answered=23, done=23)
    assert script.timing(25) == (20, 5, 0)


def test_what_has_no_time_of_arrival_is_unsure_by_the_lateness_of_timers(script):
    script.delays.woke_late(0.1)
    script.call(arrived=None, seen=0, sent=0, answered=None, done=10)
    assert script.timing(12) == (12, 0, 0.9)


def test_a_wait_for_a_core_is_taken_off_the_side_that_waited(script):
    script.call(arrived=0, seen=0, sent=0, answered=4, done=4, peer="world")
    script.delays.agent_cpu = CpuWait(ran=1, longest=5, total=5)
    script.delays.world_cpu = CpuWait(ran=1, longest=3, total=3)
    assert script.timing(10) == (2, 8, 0)


def test_time_that_no_reading_explains_is_unsure_only_on_a_busy_machine(script):
    script.delays.agent_cpu = CpuWait(ran=1)
    assert script.timing(10) == (10, 0, 0)
    script.delays.agent_cpu = CpuWait(ran=1, longest=1, total=1)
    assert script.timing(10) == (9, 1, 3)
    assert script.timing(3) == (2, 1, 1)


def test_one_long_stall_makes_the_agents_end_unsure(script):
    for lateness in (*[0] * 99, 2):
        script.delays.woke_late(lateness)
    script.call(arrived=0, seen=0, sent=0, answered=10, done=10)
    assert script.timing(13) == (13, 0, 2)
    assert script.timing(10.5) == (10.5, 0, 0.5)


def test_an_agent_whose_threads_wait_for_each_other_gets_no_time_back(script):
    script.delays.agent_cpu = CpuWait(ran=20, longest=8, total=80)
    assert script.timing(10) == (10, 0, 10)


def test_the_waits_of_a_whole_process_tree_are_seen():
    core = min(os.sched_getaffinity(0))
    spin = f"import os, time; os.sched_setaffinity(0, [{core}]); os.fork()\n"
    spin += "while time.process_time() < 0.2: pass\nprint(flush=True); input()"
    command = ["sh", "-c", '"$0" -S -c "$1"; true', sys.executable, spin]
    with subprocess.Popen(command, stdin=-1, stdout=-1, stderr=subprocess.DEVNULL) as shell:
        shell.stdout.readline(), shell.stdout.readline()
        queue = RunQueue()
        found, again = queue.since_last([shell.pid]), queue.since_last([shell.pid])
    assert found.ran >= 0.35
    assert found.total > found.longest > 0.05
    assert again.ran < 0.1


@contextmanager
def stalled_stack(turns, stall, stream=False, **budget):
    """A stack whose event loop is blocked for `stall` seconds whenever the model is asked."""

    def policy(request):
        async def block():
            time.sleep(stall)

        stack.runner._loop.submit(block())
        return next(turns)

    with ScriptedModel(policy) as server:
        model = {"base_url": server.base_url, "name": "m", "stream": stream}
        with Stack(make_cohort(model=model, budget=budget)) as stack:
            yield stack


@pytest.mark.parametrize("stream", [False, True])
def test_a_stalled_harness_spends_neither_the_seconds_nor_the_budget(stream):
    turns = iter([Turn(calls=LOOK, delay=0.1), Turn(text="Done.", delay=0.1)])
    with stalled_stack(turns, 1.2, stream, seconds=2) as stack:
        ended = only(stack.play(stack.cases[0], "single"), Ended)
    assert ended.reason == "finished"
    assert ended.t > 2.4 > 2 > ended.seconds >= 0.18
    assert ended.harness_seconds > ended.seconds


def test_a_request_that_waits_unread_is_off_the_clock_and_the_agents_own_pause_is_on_it():
    def agent(endpoints):
        chat(endpoints, ASK)
        time.sleep(0.3)

        async def block():
            await asyncio.sleep(0)
            time.sleep(1.5)

        stack.runner._loop.submit(block())
        chat(endpoints, ASK)
        return "Done."

    with stalled_stack(iter([Turn(text="Hi.")] * 2), 0) as stack:
        episode = replace(stack.episode(stack.cases[0], "single"), agent=FunctionAgent(agent))
        ended = only(stack.runner.run(episode), Ended)
    assert ended.harness_seconds > 1
    assert ended.seconds >= 0.28


@pytest.mark.parametrize(
    ("seconds", "unsure", "shown"),
    [
        (10, 0.4, 10),
        (10, 0.6, None),
        (0.5, 0.2, 0.5),
        (0.5, 0.3, None),
        (2, 0.2, None),
        (10, None, 10),
    ],
)
def test_seconds_that_may_be_far_out_are_withheld(seconds, unsure, shown):
    with stalled_stack(iter([Turn(text="Done.")]), 0) as stack:
        events = stack.play(stack.cases[0], "single")
    timed = replace(only(events, Ended), seconds=seconds, unsure_seconds=unsure)
    tax = score_episode([timed if isinstance(e, Ended) else e for e in events]).tax
    assert (tax.seconds, tax.seconds_withheld) == (shown, shown is None)
