import asyncio
from concurrent.futures import ThreadPoolExecutor

PATIENCE_S = 60


def finish(work):
    """Runs a coroutine with a deadline, on a thread of its own, since Playwright may have left a loop in this one."""

    async def in_time():
        async with asyncio.timeout(PATIENCE_S):
            return await work

    with ThreadPoolExecutor() as thread:
        return thread.submit(asyncio.run, in_time()).result()
