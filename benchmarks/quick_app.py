"""The least that answers HTTP, so that what a benchmark times is the way to it. `/large` is LARGE_BYTES long."""

import asyncio
import os
from contextlib import suppress

PIECE, LARGE_BYTES = b"x" * 2**18, 2**26


async def attend(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(OSError, asyncio.IncompleteReadError):
        while head := await reader.readuntil(b"\r\n\r\n"):
            if head.startswith(b"GET /large"):
                writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % LARGE_BYTES)
                for _ in range(LARGE_BYTES // len(PIECE)):
                    writer.write(PIECE)
                    await writer.drain()
            else:
                writer.write(b'HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: 9\r\n\r\n{"ok": 1}')
            if b"connection: close" in head.lower():
                break
    writer.close()


async def main() -> None:
    await (await asyncio.start_server(attend, "127.0.0.1", int(os.environ["PORT"]))).serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
