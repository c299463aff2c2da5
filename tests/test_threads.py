from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from threadpoolctl import threadpool_info, threadpool_limits

from sparseloom.core import threads
from sparseloom.training.loop import single_threaded_torch


def blas_threads():
    return max(each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas")


@pytest.fixture
def three_threads():
    threads._blas_limits.cache_clear()  # other tests may have loaded more libraries since
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    limits = threadpool_limits(3, "blas")
    yield
    limits.restore_original_limits()
    torch.set_num_threads(before)


@pytest.mark.parametrize(
    ("limit", "count"), [(threads.serial_blas, blas_threads), (single_threaded_torch, torch.get_num_threads)]
)
def test_overlapping_calls_keep_to_one_thread_and_then_restore_the_count(three_threads, limit, count):
    with ThreadPoolExecutor(1) as other, ThreadPoolExecutor(1) as later:
        second = limit()
        with limit():
            with limit():
                other.submit(second.__enter__).result()
            assert count() == 1
        assert other.submit(count).result() == 1
        other.submit(second.__exit__, None, None, None).result()
        assert count() == other.submit(count).result() == later.submit(count).result() == 3


def test_other_threads_can_set_their_own_limits_afterwards(three_threads):
    def limited():
        with threadpool_limits(2, "blas"):
            return blas_threads()

    with threads.serial_blas():
        pass
    with ThreadPoolExecutor(1) as other:
        assert other.submit(limited).result() == 2
