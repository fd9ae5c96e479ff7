"""`make reference`: writes the table of job options and docs/reference/, and pins the public names that are new."""

from scripts.job_fields import OPTION_TABLE, option_table
from scripts.reference import FOLDER, pages, pins

OPTION_TABLE.write_text(option_table(), encoding="utf-8")
FOLDER.mkdir(exist_ok=True)
for name, text in pages().items():
    (FOLDER / name).write_text(text, encoding="utf-8")
pins.store(pins.stored() | pins.current())
