"""The solvers that measures share: ridge regressions and small classifiers."""
