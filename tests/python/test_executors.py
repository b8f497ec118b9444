"""Batches and fits on a local Dask cluster of two processes."""

import os
from concurrent.futures import Executor, ThreadPoolExecutor

import dask
import numpy as np
import pytest
from distributed import Client, LocalCluster
from scenes import ball, block, slides

import stiction


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    # A local cluster gives up for good on a worker that is down 15 s after a death, as one is that has died again.
    with (
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"}),
        LocalCluster(**options, scheduler_kwargs={"dashboard": False}) as cluster,
        Client(cluster) as client,
    ):
        yield client


class Dying(Executor):
    """Has the worker that takes the third task die on it, once."""

    def __init__(self, executor, mark):
        self.executor, self.mark, self.count = executor, str(mark), 0

    def submit(self, function, *arguments):
        mark, is_fatal = self.mark, self.count == 2
        self.count += 1

        def task(*arguments):
            if is_fatal and not os.path.exists(mark):
                open(mark, "w").close()
                os._exit(1)
            return function(*arguments)

        return self.executor.submit(task, *arguments)


def rollouts(executor):
    return stiction.rollout(ball(), 200, set={"friction": np.linspace(0.1, 0.5, 40)}, executor=executor).values


def gradients(executor):
    speeds = {"ball.vx": np.linspace(2, 3, 6)}
    return stiction.grad(ball(), "ball.x", "friction,ball.z", 100, set=speeds, executor=executor).derivatives


def sweeps(executor):
    rng = np.random.default_rng(0)
    weights, controls = {"ball.x": rng.normal(size=(5, 51))}, {"ball.fx": rng.normal(size=(5, 50))}
    return stiction.reverse(ball(), weights, controls=controls, executor=executor).by_control


def fit(executor):
    found = stiction.identify(block(), slides(3), "friction=0.5", executor=executor)["friction"]
    return np.array([found.value, *found.interval])


@pytest.mark.parametrize("job", [rollouts, gradients, sweeps, fit])
def test_the_bits_are_those_of_one_process_even_if_a_worker_dies(job, client, tmp_path):
    client.wait_for_workers(2, timeout=120)
    alone = job(None)
    assert alone.any() and job(client.get_executor()).tobytes() == alone.tobytes()
    assert job(Dying(client.get_executor(), tmp_path / "died")).tobytes() == alone.tobytes()
    assert (tmp_path / "died").exists()


def test_errors_come_back_as_they_are(client):
    with pytest.raises(stiction.InputError, match="member 2"):
        stiction.rollout(block(), 1, set={"friction": [0.1, 0.2, -1]}, executor=client.get_executor())
    with ThreadPoolExecutor(2) as closed:
        assert np.array_equal(fit(closed), fit(None))
    with pytest.raises(RuntimeError, match="after shutdown"):
        fit(closed)
