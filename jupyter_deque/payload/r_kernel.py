"""What differs for an R kernel, which is IRkernel as it comes. Its variables are parked by R's own means.

The save has the name of a Python kernel's manifest, so it expires, and is kept from a job's readers, as that is.
"""

from __future__ import annotations

import json
import os
import time
from contextlib import suppress
from pathlib import Path

from .credentials import NAMES_A_CREDENTIAL, PASSWORD_IN_URL
from .masking import own_secrets
from .secret_texts import SHORTEST_CHARS

R_KERNEL = ["R", "--slave", "-e", "IRkernel::main()", "--args"]
"""And then its connection file."""
NO_R = "An R kernel needs R on the job's PATH, with the package IRkernel. Install them on the node, or in the image."
RETRY_S = 2

_BEGIN = r"""
loadNamespace("IRkernel")
assign(".deque", envir = .AutoloadEnv, list2env(list(
  options = options(), variables = as.list(Sys.getenv()), spent_until = Sys.time() - 0.3 / share, cost = 0)))
"""
"""What cells change is told from this. The user's own environment stays empty."""

_SAVE = r"""
why_not <- function(value) {  # "" if it can be saved, and NA if only in part
  if (inherits(value, "connection")) return("it is a connection")
  for (name in strsplit(secrets, " ")[[1]]) {
    has_it <- function(texts) any(grepl(Sys.getenv(name, name), texts, fixed = TRUE, useBytes = TRUE))
    if (any(rapply(list(value), has_it, "character"))) return(paste("it holds the secret", name))
  }
  if (is.atomic(value) && !is.object(value)) return("")
  is_native <- FALSE
  note <- function(part) { is_native <<- is_native || typeof(part) == "externalptr"; NULL }
  void <- file(nullfile(), "wb", raw = TRUE)
  on.exit(close(void))
  serialize(value, void, xdr = FALSE, refhook = note)
  if (is_native && !inherits(value, "data.table")) NA_character_ else ""  # a data.table mends its own pointer
}
values <- list(); skipped <- character(); native <- character()
for (name in ls(globalenv(), all.names = TRUE)) {
  why <- tryCatch(why_not(get(name, globalenv())), error = conditionMessage)
  if (is.na(why)) native <- c(native, name)
  if (is.na(why) || why == "") values[name] <- list(get(name, globalenv())) else skipped[name] <- why
}
sizes <- sort(vapply(values, function(value) as.numeric(utils::object.size(value)), 0))
limit <- as.numeric(Sys.getenv("DEQUE_PARK_LIMIT", "Inf"))
too_large <- names(sizes)[cumsum(sizes) > limit]
skipped[too_large] <- "with the others, it is over park_limit"
for_later <- if (is_between) setdiff(names(sizes)[cumsum(sizes) > between_cells_bytes], too_large)
skipped[for_later] <- "it is too large to save between cells"
too_large <- c(too_large, for_later)
values[too_large] <- NULL

first <- .AutoloadEnv$.deque
changed <- function(now, then) {
  Filter(function(name) !identical(now[[name]], then[[name]]), union(names(now), names(then)))
}
now <- as.list(Sys.getenv())
is_named <- function(name, value) {
  is.character(value) && isTRUE(grepl(credential, chartr(".", "_", name), perl = TRUE) && !file.exists(value[1]))
}
hidden <- unlist(Filter(function(value) nchar(value, "bytes") > 7, now[unlist(Map(is_named, names(now), now))]))
is_secret <- function(name, value) {
  has_one <- function(texts) any(grepl(password_in_url, texts, perl = TRUE, useBytes = TRUE),
                                 unlist(lapply(hidden, grepl, texts, fixed = TRUE, useBytes = TRUE)))
  is_named(name, value) || any(rapply(list(value), has_one, "character"))
}
variables <- list(); settings <- list()
for (name in changed(now, first$variables)) {
  why <- if (grepl(deques, name, perl = TRUE)) "Deque sets it for each job"
         else if (is_secret(name, now[[name]])) "secrets are not saved" else why_not(now[[name]])
  if (why == "") variables[name] <- list(now[[name]]) else skipped[paste0("$", name)] <- why
}
for (name in changed(options(), first$options)) {
  value <- getOption(name)
  is_a_packages <- is.environment(value) || (is.function(value) && isNamespace(topenv(environment(value))))
  is_the_kernels <- grepl("^(device|pager|echo|try.outFile|jupyter[.](in_kernel|.*_func))$", name) ||
    (is.character(value) && any(startsWith(value, tempdir()), na.rm = TRUE))
  if (is_a_packages || is_the_kernels) next
  why <- if (is_secret(name, value)) "secrets are not saved" else tryCatch(why_not(value), error = conditionMessage)
  if (is.na(why)) why <- "it has a native part"
  if (why == "") settings[name] <- list(value) else skipped[paste("the option", name)] <- why
}
saved <- list(job = Sys.getenv("DEQUE_JOB_ID"), values = values, skipped = skipped,
              native = setdiff(native, too_large), packages = rev(.packages()), folder = getwd(),
              variables = variables, first_variables = first$variables[grep("PATH$", names(variables), value = TRUE)],
              options = settings, libraries = .libPaths(), for_later = for_later,
              between_at = if (is_between) Sys.time())
failure <- tryCatch({
  dir.create(dirname(path), showWarnings = FALSE, recursive = TRUE, mode = "0700")
  file.create(draft); Sys.chmod(draft, "0600")
  saveRDS(saved, draft, compress = FALSE)
  if (length(for_later) && file.exists(path) && !file.exists(older)) {  # it has the last copy of those
    dir.create(dirname(older), showWarnings = FALSE, mode = "0700")
    file.link(path, older)
  }
  file.rename(draft, path)
  if (!length(for_later)) unlink(older)
  unlink(unsaved)
  NULL
}, error = conditionMessage, warning = conditionMessage)  # a full disk may be only a warning
unlink(draft)
"""

_RESTORE = r"""
said <- tryCatch({
  saved <- readRDS(path)
  for (name in names(saved$variables)) {
    value <- saved$variables[[name]]; first <- saved$first_variables[[name]]
    if (length(value) && length(first) && nzchar(first)) value <- sub(first, Sys.getenv(name), value, fixed = TRUE)
    if (is.null(value)) Sys.unsetenv(name) else do.call(Sys.setenv, structure(list(value), names = name))
  }
  .libPaths(c(saved$libraries, .libPaths()))
  if (length(saved$for_later) && file.exists(older)) {
    copies <- readRDS(older)$values
    for (name in intersect(saved$for_later, names(copies))) {
      saved$values[name] <- copies[name]
      names(saved$skipped)[names(saved$skipped) == name] <- paste("the latest", name)
    }
  }
  for (name in saved$packages) {
    is_attached <- suppressWarnings(require(name, character.only = TRUE, quietly = TRUE))
    if (!is_attached) saved$skipped[paste("package", name)] <- "it can't be loaded"
  }
  for (name in names(saved$options)) {
    tryCatch(options(saved$options[name]), error = function(why) {
      saved$skipped[paste("the option", name)] <<- conditionMessage(why)
    })
  }
  try(setwd(saved$folder), silent = TRUE)
  list2env(saved$values, globalenv())
  methods::cacheMetaData(globalenv())
  shown <- ls(globalenv())
  c(if (length(shown)) sprintf("Restored: %s.", toString(shown, 300)) else "There were no variables to restore.",
    sprintf("Not restored: %s (%s).", names(saved$skipped), saved$skipped),
    sprintf("Not restored: the native part of %s (so it may not work).", saved$native),
    sprintf("Not restored: what any later cell did. This save is from between cells, at %s.",
            if (length(saved$between_at)) format(saved$between_at, "%H:%M:%S %Z")),
    if (saved$job != last_job) sprintf("Not restored: what any cell did in job %s, which left no save.", last_job))
}, error = function(why) sprintf("Not restored: any variable (the save cannot be read: %s).", conditionMessage(why)))
cat(paste(said, collapse = "\n"), file = file.path(sockets, "notice"))
"""

_BETWEEN_CELLS = r"""
state <- .AutoloadEnv$.deque; began <- Sys.time()
if (as.numeric(began - state$spent_until, units = "secs") * share < state$cost) file.create(unsaved) else {
  unlink(unsaved)
  try(silent = TRUE, {%s})
  state$cost <- as.numeric(Sys.time() - began, units = "secs")
  state$spent_until <- max(state$spent_until, began - longest_credit_s) + state$cost / share
}
"""
"""R does one thing at a time, so the next cell waits. It goes ahead only if its share of the time can pay for it."""

_SAY_SAVED = (
    'if (length(failure)) cat("[deque] The variables could not be saved:", failure, "\\n", file = "/dev/stderr")'
)
_PARK = r"""
if (length(failure)) stop("Not parked, since the variables cannot be saved: ", failure, call. = FALSE)
cat(sprintf("Not saved: %s (%s).\n", names(skipped), skipped), sep = "")
cat("Parked. The next cell that you run queues again.\n")
file.create(file.path(sockets, "parked"))
"""


class RKernel:
    def __init__(self) -> None:
        from . import environment, parking, saver, saves  # only now, since a Python kernel's host has no use for them

        self._sockets = os.environ["DEQUE_SOCKETS"]
        self._folder = os.path.join(os.environ["DEQUE_OUTPUT"], os.environ.get("DEQUE_VARIABLES_FOLDER", ""))
        self._path = os.path.join(self._folder, saves.FILE)
        self._draft = f"{self._path}.part"
        self._older = os.path.join(self._folder, saves.PIECES, "older")
        self._unsaved = Path(self._sockets, "unsaved")
        self._tried_at = 0.0
        self._names = {
            "sockets": self._sockets,
            "path": self._path,
            "draft": self._draft,
            "older": self._older,
            "unsaved": str(self._unsaved),
            "secrets": " ".join(name for name, value in own_secrets().items() if len(value) >= SHORTEST_CHARS),
            "credential": NAMES_A_CREDENTIAL,
            "password_in_url": PASSWORD_IN_URL,
            "deques": f"^({environment.DEQUES.pattern})$",
            "share": saver.SHARE_OF_TIME,
            "longest_credit_s": saver.LONGEST_CREDIT_S,
            "between_cells_bytes": parking.BETWEEN_CELLS_BYTES,
        }
        self._has_started = False

    def _code(self, *lines: str, is_between: bool = False, **names: object) -> str:
        """It sees none of the user's variables, which may hide R's own functions."""
        given = [f"{name} <- {json.dumps(value, ensure_ascii=False)}" for name, value in (self._names | names).items()]
        given.append(f"is_between <- {str(is_between).upper()}")
        return "\n".join(["base::local({", *given, *lines, "invisible() }, base::new.env(parent = base::baseenv()))"])

    def arguments(self) -> list[str]:
        """For R, before the connection file. Only the job's first kernel gets what was parked."""
        is_retry = int(os.environ["DEQUE_ATTEMPT"]) > 1
        last_job = os.environ.get("DEQUE_JOB_ID" if is_retry else "DEQUE_PARKED_JOB")
        is_restart, self._has_started = self._has_started, True
        if is_restart or not last_job or not os.path.exists(self._path):
            self.discard()
            code = self._code(_BEGIN)
        else:
            code = self._code(_BEGIN, _RESTORE, last_job=last_job)
        script = Path(self._sockets, "start.R")
        script.write_text(f"{code}\nIRkernel::main()\n", encoding="utf-8")
        return ["--slave", f"--file={script}", "--args"]

    def discard(self) -> None:
        for path in (self._path, self._older, self._unsaved):
            with suppress(OSError):
                os.unlink(path)

    def saving(self) -> str:
        return self._code(_SAVE, _SAY_SAVED)

    def saving_between_cells(self) -> str:
        self._tried_at = time.monotonic()
        return self._code(_BETWEEN_CELLS % _SAVE, is_between=True)

    def note_unsaved(self) -> None:
        self._unsaved.touch()

    @property
    def is_save_due(self) -> bool:
        """After one that was dropped, or put off."""
        return time.monotonic() > self._tried_at + RETRY_S and self._unsaved.exists()

    @property
    def saved_bytes(self) -> int:
        """So far, of a save that is being written."""
        with suppress(OSError):
            return os.path.getsize(self._draft)
        return 0

    def in_place_of(self, cell: str) -> str:
        """R has no magics."""
        if cell.split() == ["%deque", "suspend"]:
            return self._code('file.create(file.path(sockets, "suspend"))')
        return self._code(_SAVE, _PARK) if cell.split() == ["%deque", "park"] else cell
