# Where no GPU is detected, declare two pretend ones, so that the queue can be seen at work.
c.Controller.pretend_gpus = 2  # noqa: F821
