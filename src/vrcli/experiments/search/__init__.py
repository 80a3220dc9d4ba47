"""Find the minimal sets of sources that decide an outcome, and confirm them.

`propose` is Bayesian, approximate and as adaptive as it likes: its mistakes cost calls. `confirm`
tests what it proposes on later draws, and alone bounds the error of a finding. `screen` looks for
causes that hide behind overriding sources, and alone can call a finding complete. `prover` is the
loop around the three, and `hypotheses` holds the terms that they share.
"""

from vrcli.experiments.search.prover import Conclusion, prove

__all__ = ["Conclusion", "prove"]
