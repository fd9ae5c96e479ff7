"""Refusals. Each message names the cause and the mend; the code is stable for programs."""


class DequeError(Exception):
    """Something that Deque refused or could not do. `str(error)` is a sentence for a person."""

    code = "error"
    status = 500

    def __init__(self, message: str, **details: object) -> None:
        super().__init__(message)
        self.message = message
        self.details = details

    def to_json(self) -> dict[str, object]:
        return {"message": self.message, "code": self.code, **self.details}


class Invalid(DequeError):
    """Bad input. `details["fields"]`, where present, maps each bad field to its own message."""

    code, status = "invalid", 400


class Unauthenticated(DequeError):
    code, status = "unauthenticated", 401


class Forbidden(DequeError):
    code, status = "forbidden", 403


class NotFound(DequeError):
    code, status = "not_found", 404


class WrongMethod(DequeError):
    code, status = "wrong_method", 405


class Conflict(DequeError):
    """The request is sound, but not in the present state."""

    code, status = "conflict", 409


class TooLarge(DequeError):
    code, status = "too_large", 413


class FilesNeeded(DequeError):
    """The client has yet to read files: those that `details["spec"]` names, or `details["notebook"]`."""

    code, status = "files_needed", 428

    @property
    def spec(self) -> dict[str, object]:
        spec = self.details["spec"]
        assert isinstance(spec, dict)
        return spec


class TooFast(DequeError):
    """Nothing was done, so the same request may be sent again after `retry_after_s`."""

    code, status = "too_fast", 429

    @property
    def retry_after_s(self) -> float:
        seconds = self.details.get("retry_after_s")
        return seconds if isinstance(seconds, int | float) and seconds > 0 else 1

    def pause_s(self, waited_s: float, patience_s: float | None) -> float:
        """How long to wait before asking again. Raises itself if that would outlast the caller's patience."""
        # Of many that wait, one gets each turn. The others back off, or their asking would be the flood.
        pause_s = max(self.retry_after_s, min(waited_s / 2, 1))
        if patience_s is not None and waited_s + pause_s > patience_s:
            raise self
        return pause_s


class Unreachable(DequeError):
    """No controller answered."""

    code, status = "unreachable", 503


class DiskFull(DequeError):
    code, status = "disk_full", 507


class Untrusted(OSError):
    """A certificate that nothing vouches for."""


def refuse(field: str, message: str) -> Invalid:
    """A form shows it beside that field."""
    return Invalid(message, fields={field: message})


def needs_exact_name(noun: str, name: str, owner: str) -> Forbidden:
    return Forbidden(
        f"""{noun.capitalize()} "{name}" is {owner}'s. To change or delete it, name it in full: {owner}/{name}"""
    )


def error_from_json(body: dict[str, object]) -> DequeError:
    details = dict(body)
    message, code = str(details.pop("message", body)), details.pop("code", None)
    kind = next((kind for kind in DequeError.__subclasses__() if kind.code == code), DequeError)
    return kind(message, **details)
