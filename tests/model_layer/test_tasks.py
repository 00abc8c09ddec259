import asyncio

import pytest

from model_layer.tasks import TaskSet, within

pytestmark = pytest.mark.looptime


async def fail():
    raise KeyError("a bug")


async def test_a_failure_is_logged_and_cancels_no_other_task(caplog):
    tasks = TaskSet()
    slow = tasks.start(asyncio.sleep(1, "done"))
    tasks.start(fail())
    await tasks.wait()
    assert (slow.result(), len(tasks)) == ("done", 0)
    assert "KeyError" in caplog.text


async def test_a_wait_that_times_out_leaves_the_task_and_closing_cancels_it():
    tasks = TaskSet()
    slow = tasks.start(asyncio.sleep(10))
    await tasks.wait(1)
    assert not slow.done()
    await tasks.aclose()
    assert slow.cancelled()


async def test_a_bounded_wait_is_cancelled_even_as_its_result_arrives():
    result = asyncio.get_running_loop().create_future()
    waiting = asyncio.create_task(within(result, 5))
    await asyncio.sleep(1)
    result.set_result("late")
    waiting.cancel()
    await asyncio.wait([waiting])
    assert waiting.cancelled()
