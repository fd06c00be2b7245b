"""The mutual information between genotype cell and class, in nats."""

from hpcgen.kernels.screens import Screen
from hpcgen.methods.epistasis.interaction import CandidateTables, InteractionTest, Scores, Setup
from hpcgen.methods.epistasis.tables import Information


class Test(InteractionTest):
    """The mutual information, summed in fixed point so that equal tables always tie."""

    skip_reasons = ("no_samples",)
    screen = Screen.MI

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._information = Information(setup.n_samples)

    def evaluate(self, found: CandidateTables) -> Scores:
        total = self._information.mutual(found.tables).clip(min=0)
        return Scores(self._information.in_nats(total, found.tables))
