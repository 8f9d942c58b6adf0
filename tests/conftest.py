import asyncio
import inspect
import os

import pytest
from hypothesis import settings

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def watch_for_leaked_tasks(request):
    if inspect.iscoroutinefunction(getattr(request.node, "function", None)):  # the others have no loop
        request.getfixturevalue("no_leaked_tasks")


@pytest.fixture
async def no_leaked_tasks():
    """Fail a test that leaves an asyncio task running. This is the last of its fixtures to end."""
    yield
    await asyncio.sleep(0)  # a task that has just been cancelled needs a turn to end
    if leaked := asyncio.all_tasks() - {asyncio.current_task()}:
        pytest.fail("tasks were left running:\n" + "\n".join(map(repr, leaked)), pytrace=False)
