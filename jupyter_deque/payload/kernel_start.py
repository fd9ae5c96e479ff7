"""Starts a kernel. Its GPUs are settled first, before anything that it loads can read them."""

from . import own_gpus


def main() -> None:
    own_gpus.follow()
    from . import kernel_main

    kernel_main.main()
