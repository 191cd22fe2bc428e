"""A background job misses no wake-up, and outlives its own failures."""

import asyncio

from deeptutor_mcp.publish.destination import BackgroundJob


class CountingJob(BackgroundJob):
    def __init__(self, during_the_first_run):
        super().__init__(destination=None)
        self.runs = 0
        self._during_the_first_run = during_the_first_run

    async def _work(self):
        self.runs += 1
        if self.runs == 1:
            self._during_the_first_run(self)


def runs_of(job, wakes=1):
    async def wake_and_wait():
        for _ in range(wakes):
            job.wake()
            while job.task:
                await job.task

    asyncio.run(wake_and_wait())
    return job.runs


def test_a_job_that_is_woken_while_it_runs_runs_again():
    assert runs_of(CountingJob(BackgroundJob.wake)) == 2


def test_a_job_that_is_started_while_it_runs_runs_once():
    assert runs_of(CountingJob(BackgroundJob.start)) == 1


def test_a_job_that_has_crashed_is_logged_and_can_be_woken_again(caplog):
    assert runs_of(CountingJob(lambda _: 1 / 0), wakes=2) == 2
    assert "CountingJob crashed" in caplog.text
