"""A schedule's run, or a service's replica, has the rights that its owner has by then."""

import dataclasses
from dataclasses import dataclass

from jupyter_deque.controller.auth.directory import Directory
from jupyter_deque.controller.auth.identity import Caller, is_listed_admin
from jupyter_deque.controller.auth.tokens import Tokens
from jupyter_deque.controller.settings import Controller
from jupyter_deque.model.errors import Forbidden
from jupyter_deque.model.schedule import Submitter


def submitter_of(caller: Caller) -> Submitter:
    """An agent's token only vouches for who is logged in on its node, so it is not theirs to lose."""
    token = caller.token.id if caller.token and caller.token.user else None
    hub_groups = None if caller.is_local or caller.token else sorted(caller.groups)
    return Submitter(trust=caller.trust, token=token, hub_groups=hub_groups, admin=caller.admin)


@dataclass
class Owners:
    settings: Controller
    directory: Directory
    tokens: Tokens

    async def of(self, user: str, then: Submitter) -> Caller:
        caller = await self.directory.submitter(user, then.trust)
        if then.token and then.token not in {token.id for token in self.tokens.visible_to(caller)}:
            raise Forbidden("The token that it was set with has been revoked. Set it again.")
        if then.hub_groups is not None:
            caller = dataclasses.replace(caller, groups=frozenset(then.hub_groups))
        is_listed = caller.admin or is_listed_admin(caller.name, caller.groups, self.settings)
        return dataclasses.replace(caller, admin=then.admin and (is_listed or not caller.is_local))
