"""How good a result a search finds for its steps, beside random search and Optuna."""
