"""Picks a pool's provider. Their libraries are extras, and slow to import."""

from functools import cached_property
from typing import Any, cast

from jupyter_deque.controller.fleet.provisioners.base import ProvisionerError
from jupyter_deque.controller.fleet.provisioners.cloud.api import CloudApi
from jupyter_deque.model.pool import Pool


class _Lazy:
    """Imports on the thread of the first call, and not on the event loop."""

    def __init__(self, pool: Pool, store_id: str) -> None:
        self._pool, self._store_id = pool, store_id

    @cached_property
    def _api(self) -> CloudApi:
        assert self._pool.cloud
        provider = self._pool.cloud.provider
        try:
            if provider == "aws":
                from jupyter_deque.controller.fleet.provisioners.cloud.aws import Aws

                return Aws(self._pool, self._store_id)
            from jupyter_deque.controller.fleet.provisioners.cloud.gcp import Gcp

            return Gcp(self._pool, self._store_id)
        except ImportError as error:
            raise ProvisionerError(
                f"The controller lacks {error.name}. Where it runs: pip install 'jupyter-deque[{provider}]'"
            ) from None

    def __getattr__(self, name: str) -> Any:
        return lambda *args, **keywords: getattr(self._api, name)(*args, **keywords)


def api_for(pool: Pool, store_id: str) -> CloudApi:
    return cast(CloudApi, _Lazy(pool, store_id))
