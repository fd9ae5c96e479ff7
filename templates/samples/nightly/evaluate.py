"""Tries the search's best model on readings that played no part in choosing it."""

from model import accuracy, load

from jupyter_deque import report

best, trials = load("search/best/model.json"), load("search/results.json")["jobs"]
score = accuracy(best, load("prepare/test.json"))
report(accuracy=score)
print(f"The best of {len(trials)} trials has {best['neighbours']} neighbours, and gets {score:.0%} of the test right.")
