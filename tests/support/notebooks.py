import nbformat

EARNS_A_SAVE = "import time; time.sleep(12)"
"""Under --resume-cells, saving may take only a share of the time that cells have run."""


def notebook(*cells, kernel="python3"):
    """A notebook's text. A cell is its source, or its source and a tag."""
    content = nbformat.v4.new_notebook(metadata={"kernelspec": {"name": kernel, "display_name": kernel}})
    for cell in cells:
        source, *tags = [cell] if isinstance(cell, str) else cell
        content.cells.append(nbformat.v4.new_code_cell(source, metadata={"tags": tags}))
    return nbformat.writes(content)


def executed(job, name):
    """A job's executed notebook, which must be valid."""
    content = nbformat.read(f"{job['output']}/{name}", as_version=4)
    nbformat.validate(content)
    return content
