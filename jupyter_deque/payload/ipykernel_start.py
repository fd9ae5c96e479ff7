"""An ordinary IPython kernel, for an environment whose ipykernel is kept beside it."""


def main() -> None:
    from ipykernel.kernelapp import launch_new_instance

    launch_new_instance()
