"""Which worker gets a job."""

from fuseir.diagnostics import FuseirError
from fuseir.probe.cluster.messages import Survey
from fuseir.probe.cluster.roster import PATIENCE_SECONDS, Need, Roster, Worker

OLD, NEW = Need("old"), Need("new")


def worker(name, *installed, cache=None, gpu=None, threads=1, **facts):
    return Worker(name, threads, survey=Survey(cache or name, frozenset(installed), gpu), **facts)


def roster_of(*workers):
    roster = Roster()
    roster.workers = {one.address: one for one in workers}
    return roster


def test_a_warm_release_comes_before_an_installed_one_and_that_before_none():
    roster = roster_of(worker("bare"), installed := worker("installed", "new"), warm := worker("warm", "new"))
    warm.warm = ["old", "new"]
    assert roster.choose(NEW) is warm
    roster.take(warm, NEW)
    assert roster.choose(NEW) is installed


def test_an_idle_worker_installs_a_release_only_once_jobs_have_waited_for_it():
    roster = roster_of(bare := worker("bare"), worker("busy", "old", "new", busy=1))
    assert roster.choose(NEW, PATIENCE_SECONDS / 2) is None
    assert roster.choose(OLD, PATIENCE_SECONDS / 2) is None
    assert roster.choose(NEW, PATIENCE_SECONDS / 2) is bare


def test_a_wait_does_not_count_while_no_worker_is_idle():
    roster = roster_of(bare := worker("bare", busy=1), worker("busy", "new", busy=1))
    assert roster.choose(NEW, PATIENCE_SECONDS) is None
    bare.busy = 0
    assert roster.choose(NEW) is None


def test_workers_with_one_cache_share_an_install():
    roster = roster_of(first := worker("a", cache="host"), worker("b"), second := worker("c", cache="host"))
    roster.take(first, NEW)
    assert roster.choose(NEW) is second


def test_a_job_goes_only_to_a_worker_that_can_do_it():
    need = Need("new", gpu="H100", torch=True)
    roster = roster_of(
        worker("no GPU", "new"),
        worker("another GPU", "new", gpu="A100", threads=2),
        worker("small", "new", gpu="H100", memory_limit=500_000_000),
        worker("paused", "new", gpu="H100", is_paused=True),
        worker("failed", "new", gpu="H100", failures={need: FuseirError("no-compiler", "")}),
        Worker("silent", 1),
        able := worker("able", gpu="H100"),
    )
    assert roster.ready(need) == [able] and roster.choose(need) is able
    assert roster.threads_by_gpu() == [("H100", 4), ("A100", 2)]
