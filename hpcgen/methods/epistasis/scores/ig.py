"""Information gain: the mutual information that no smaller set of the variants accounts for."""

from hpcgen.kernels.screens import Screen
from hpcgen.methods.epistasis.interaction import CandidateTables, InteractionTest, Scores, Setup
from hpcgen.methods.epistasis.tables import Information, margins


class Test(InteractionTest):
    """The sum, with alternating signs, of the information in every subset of the variants."""

    orders = (2, 3)
    skip_reasons = ("no_samples",)
    screen = Screen.IG

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._information = Information(setup.n_samples)

    def evaluate(self, found: CandidateTables) -> Scores:
        total = self._information.mutual(found.tables)
        for size in range(1, self.order):
            for tables in margins(found.tables, self.order, size):
                total += (-1) ** (self.order - size) * self._information.mutual(tables)
        return Scores(self._information.in_nats(total, found.tables))
