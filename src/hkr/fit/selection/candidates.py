"""The networks that are tried, and the size of a training."""

import math
from dataclasses import dataclass, replace

from hkr.fit.selection.problem import Problem


@dataclass(frozen=True)
class Candidate:
    """A 1-Lipschitz network on learned curves of each column, and its loss.

    Attributes:
        temperature: T, a length. The larger it is, the smoother the model and the larger its radii.
        margin: A length too. With none, and no KR term, the loss is that of logistic regression.
        lam: λ, the weight of the hinge beside the KR term, which widens the radii of easy rows.
        steepness: The largest slope of a curve. 0 leaves the columns as they are.
        sparsity: How hard curves are flattened, in standard errors of their gradient.
        additive: Without activations, so that the score is a sum of the curves.
    """

    temperature: float
    margin: float = 0.0
    lam: float = math.inf
    steepness: float = 0.0
    sparsity: float = 0.0
    additive: bool = False

    def __str__(self) -> str:
        slope = "any slope" if self.steepness == _ANY_SLOPE else f"slope up to {self.steepness:g}"
        curves = f"curves of {slope} and sparsity {self.sparsity:g}"
        model = (
            f"a sum of {curves}"
            if self.additive
            else f"networks on {curves}"
            if self.steepness
            else "networks"
        )
        hinge = f", margin {self.margin:g}, lam {self.lam:g}" * bool(self.margin)
        return f"{model}, temperature {self.temperature:g}{hinge}"


# One stray cell of 999999 squeezes all the rest of its standardised column into a tiny stretch.
_ANY_SLOPE = 1e6

# The most useful come first, since a very wide table can afford only some.
CANDIDATES = (
    Candidate(0.3, margin=1.0, lam=25),
    Candidate(0.1, steepness=1, sparsity=1.5),
    Candidate(0.3, steepness=3, sparsity=1, additive=True),
    Candidate(0.1, steepness=15, sparsity=0.3),
    Candidate(0.05),
    Candidate(0.3, steepness=1, sparsity=0.5),
    Candidate(0.2, steepness=_ANY_SLOPE, sparsity=0.7),
    Candidate(1.0),
    Candidate(0.1, steepness=3, sparsity=0.3),
    Candidate(0.3, steepness=1, sparsity=1, additive=True),
    Candidate(0.1, margin=0.5, lam=25),
    Candidate(0.3, steepness=3, sparsity=2),
    Candidate(0.3, steepness=100, sparsity=0.5, additive=True),
    Candidate(0.3),
)
_MOST_VALUES = 2.5e8  # of the inputs that all networks of the first round see together


@dataclass(frozen=True)
class Effort:
    """The size of the networks and of their training. A numeric column has `curves` of `pieces` each."""

    steps: int
    width: int
    curves: int
    pieces: int
    batch_size: int
    depth: int = 2

    @classmethod
    def first(cls, problem: Problem) -> "Effort":
        """Enough to tell the candidates apart."""
        rows, numeric = len(problem.y), max(1, int(problem.is_numeric.sum()))
        curves = 1 if rows < 2000 else _within(96 / numeric, 1, 3)
        widest = _within(min(problem.classes / 8, rows / 2000), 2, 8)
        return cls(
            steps=_within(3.5 * math.sqrt(rows), 50, 500),
            width=16 * _within(max(problem.classes / 4, rows / 1000), 1, widest),
            curves=curves,
            pieces=_within(min(math.sqrt(rows) / 4, 2048 / (numeric * curves)), 4, 48),
            batch_size=128 if rows < 20_000 else 256,
        )

    def affordable(self, problem: Problem, folds: int) -> int:
        """How many candidates to try."""
        values = folds * self.steps * min(self.batch_size, len(problem.y)) * problem.x.shape[1]
        return max(4, int(_MOST_VALUES / values))

    def longer(self) -> "Effort":
        """For the best of them, which may gain from more."""
        return replace(self, steps=min(3 * self.steps, 1300), width=2 * self.width, batch_size=256)


def _within(value: float, least: int, most: int) -> int:
    return min(max(int(value), least), most)
