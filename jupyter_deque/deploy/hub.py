"""A deployment's JupyterHub. Colleagues sign up with a password, and get in once an admin has let them."""

import json
import os
from pathlib import Path
from typing import Any

import nativeauthenticator
from nativeauthenticator.orm import UserInfo

from jupyter_deque.deploy import accounts

DEQUE_ACCESS = "access:services!service=deque"


def configure(c: Any, file: str) -> None:
    told = json.loads(Path(file).read_text())
    folder, homes = Path(told["folder"]), Path(told["homes"])

    class Authenticator(nativeauthenticator.NativeAuthenticator):  # type: ignore[misc]
        def add_new_table(self) -> None:
            """The admin is there before the first visitor, who could otherwise sign up under that name."""
            super().add_new_table()
            applied, password = folder / "first-password", told["password_hash"].encode()
            admin = self.get_user(told["admin"])
            if admin and applied.exists() and applied.read_bytes() == password:
                return  # they may have changed it since
            admin = admin or UserInfo(username=told["admin"])
            admin.password, admin.is_authorized = password, True
            self.db.add(admin)
            self.db.commit()
            applied.write_bytes(password)

        def validate_username(self, username: str) -> bool:
            return accounts.may_have(username, homes)

    c.JupyterHub.authenticator_class = Authenticator
    c.JupyterHub.template_paths = [os.path.join(os.path.dirname(nativeauthenticator.__file__), "templates")]
    c.Authenticator.allow_all = True  # of those whom an admin has authorised
    c.Authenticator.admin_users = {told["admin"]}
    c.NativeAuthenticator.minimum_password_length = 12
    c.NativeAuthenticator.check_common_password = True
    c.NativeAuthenticator.allowed_failed_logins = 10
    c.NativeAuthenticator.seconds_before_next_try = 60

    c.JupyterHub.bind_url = f"https://:{told['port']}"
    c.JupyterHub.hub_bind_url = f"http://127.0.0.1:{told['api_port']}"
    c.JupyterHub.ssl_cert = c.JupyterHub.ssl_key = str(folder / "tls.pem")
    c.JupyterHub.cleanup_servers = False

    c.Spawner.default_url = "/lab"
    c.Spawner.http_timeout = 120
    c.Spawner.pre_spawn_hook = lambda spawner: accounts.provide(spawner.user.name, homes)

    c.JupyterHub.services = [{"name": "deque", "display": False}]
    c.JupyterHub.load_roles = [
        {"name": "user", "scopes": ["self", DEQUE_ACCESS]},
        {"name": "server", "scopes": ["users:activity!user", "access:servers!server", DEQUE_ACCESS]},
    ]
