"""What the driver makes of its workers' news, with no Ray."""

import asyncio
from types import SimpleNamespace

from infra.cluster.board import Board
from infra.cluster.work import Event
from infra.records import Records
from infra.store import open_store
from orchestrator.provisions import Provisions
from orchestrator.scheduler import Scheduler
from tests.runs.test_cluster import TrainedSum


def test_a_failure_names_the_first_error_of_the_last_try(tmp_path):
    key = (stage := TrainedSum("generator", 1)).key
    started = [Event(key, "started")] * 2
    news = [*started, Event(key, "raised", "node lost"), *started, Event(key, "raised", "diverged")]
    news += [Event(key, "raised", "connection closed"), Event(key, "over", "training failed")]
    cluster = SimpleNamespace(start_trainer=lambda *_: None, watch=lambda _: None, events=lambda _: news)
    (scheduler := Scheduler(Records(open_store(tmp_path)), cluster, Provisions())).run([stage], lambda: None)
    assert scheduler.failures == {key: "diverged"}


def test_news_whose_answer_was_lost_is_told_again():
    async def listen():
        abandoned = asyncio.create_task((board := Board()).news(0, 60))
        await board.tell(Event("a", "raised"))
        await abandoned
        return await board.news(0, 0), await board.news(1, 0)

    assert asyncio.run(listen()) == ([Event("a", "raised")], [])
