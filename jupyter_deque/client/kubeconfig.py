"""A kubeconfig as the controller needs it: one context, with the files that it names written in."""

import base64
import json
import os

import yaml

from jupyter_deque.client.following import Json
from jupyter_deque.formats.files import read_file, read_text
from jupyter_deque.formats.paths import absolute
from jupyter_deque.model.errors import Invalid
from jupyter_deque.model.text import listing, suggest

_FILES = ("certificate-authority", "client-certificate", "client-key")


def read_kubeconfig(file: str, context: str | None) -> str:
    """Other clusters' credentials in the same file stay here. No message quotes it, since it holds secrets."""
    from jupyter_deque.formats.yaml_file import check_yaml  # pydantic would slow Jupyter's start

    path = absolute(os.path.expanduser(file))
    try:
        check_yaml(text := read_text(path), file)
        config = yaml.safe_load(text)
        contexts = {entry["name"]: entry["context"] for entry in config["contexts"]}
        name = context or config.get("current-context") or (next(iter(contexts)) if len(contexts) == 1 else "")
        if name not in contexts:
            lacks = f'no context "{name}".{suggest(name, contexts)}' if name else "no current context."
            raise Invalid(f"{file} has {lacks} Give --context one of: {listing(contexts)}.")
        chosen = {"current-context": name, "contexts": [{"name": name, "context": contexts[name]}]}
        for kind in ("cluster", "user"):
            entry = next((entry for entry in config[f"{kind}s"] if entry["name"] == contexts[name][kind]), None)
            if entry is None:
                raise Invalid(
                    f'The context "{name}" names the {kind} "{contexts[name][kind]}", which {file} lacks. Add it.'
                )
            chosen[f"{kind}s"] = [entry | {kind: _with_files(entry[kind], os.path.dirname(path))}]
        return json.dumps(chosen, default=str)
    except yaml.YAMLError as error:
        line = f" at line {mark.line + 1}" if (mark := getattr(error, "problem_mark", None)) else ""
        raise Invalid(f"{file} is not sound YAML{line}. Check it with: kubectl config view") from None
    except (KeyError, TypeError, ValueError, AttributeError, RecursionError):
        raise Invalid(f"{file} is not a kubeconfig with a context, its cluster and its user. Check the path.") from None


def _with_files(part: Json, folder: str) -> Json:
    if part.get("proxy-url"):
        raise Invalid("This cluster is reached through a proxy-url, which Deque cannot use. Give a direct address.")
    whole = {key: value for key, value in part.items() if key not in _FILES}
    for key in _FILES:
        if part.get(key) and not part.get(f"{key}-data"):
            if not os.path.isfile(path := os.path.join(folder, part[key])):
                raise Invalid(f"The kubeconfig's {key} is {path}, and there is no such file. Mend that path.")
            whole[f"{key}-data"] = base64.b64encode(read_file(path)).decode()
    if part.get("tokenFile"):  # it rotates, so the controller reads it where it is
        whole["tokenFile"] = os.path.join(folder, part["tokenFile"])
    if (plugin := part.get("exec")) and os.sep in plugin["command"]:  # a bare name is looked for on PATH
        whole["exec"] = plugin | {"command": absolute(plugin["command"], folder)}
    return whole
